// Package pgstore keeps revocations, budgets and used proofs in PostgreSQL, so
// that verifiers on many machines share them.
//
//   - Charges are atomic across machines, and committed before Add returns.
//   - Only a primary is used, whichever hosts the URL names.
//   - No error holds the password.
//   - A charge is one round trip, and is never retried, since it may have been
//     committed. A failed read is retried once.
//   - A counter is kept as long as either clock asks, the server's or the caller's.
//     Charges delete expired rows.
//
// The shortest use:
//
//	store, err := pgstore.Open(ctx, "postgres://writlet@db.example.com/writlet")
//	defer store.Close()
//	verifier, err := delegation.NewVerifier(delegation.Config{Anchors: anchors, Store: store})
package pgstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/writlet/writlet/delegation"
)

// timeout bounds each use, so that a server that has gone silent denies calls
// and does not hang them.
const timeout = 10 * time.Second

// A Store is a [delegation.Store] in a PostgreSQL database. It is safe for
// concurrent use.
//
// It does not protect against someone who can write to its tables. A restore, or
// a failover to a replica that lags, forgets what came after.
type Store struct {
	pool   *pgxpool.Pool
	redact func(string) string // a function, so that no reflection prints the password
}

var _ delegation.Lister = (*Store)(nil)

// Open connects to the database at a postgres:// URL, and creates or upgrades
// its tables. The usual PG* variables and the password file fill in what the URL
// leaves out. Any number of machines may call Open at once.
func Open(ctx context.Context, url string) (*Store, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	s := &Store{redact: strings.NewReplacer().Replace}
	if password := config.ConnConfig.Password; password != "" {
		s.redact = strings.NewReplacer(password, "[password]").Replace
	}
	if s.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		return nil, s.failure(ctx, err)
	}
	if err := s.use(ctx, s.migrate); err != nil {
		s.pool.Close()
		return nil, err
	}
	return s, nil
}

// parseURL quotes nothing of a URL that it refuses: there is no telling which
// part of one is the password.
func parseURL(url string) (*pgxpool.Config, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	// A bare "/" or "@" in a password would make the rest of it a host or database.
	user, server, hasUser := strings.Cut(rest, "@")
	ambiguous := hasUser && (strings.ContainsAny(user, "/?#") || strings.Contains(server, "@"))
	config, err := pgxpool.ParseConfig(url)
	if err != nil || ambiguous || scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("the store's URL is not valid: " +
			"expected postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTIONS, " +
			"with special characters percent-encoded (@ as %40, / as %2F), " +
			"known option values, and readable certificate files")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = timeout
	}
	config.ConnConfig.ValidateConnect = onlyPrimary
	// A pooler gives each transaction any connection, so no statement is kept prepared on one.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	return config, nil
}

var errStandby = errors.New("the server is a standby, which may not have the latest revocations; name the primary")

// onlyPrimary makes each new connection pass over standbys, to the URL's next host.
func onlyPrimary(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx, "SELECT WHERE pg_is_in_recovery()").ReadAll()
	if err == nil && results[0].CommandTag.RowsAffected() > 0 {
		return errStandby
	}
	return err
}

// Close ends the store's connections. Any later use fails.
func (s *Store) Close() error {
	if s != nil && s.pool != nil {
		s.pool.Close()
	}
	return nil
}

// add lengthens each time to keep by as much as the server's clock is behind the
// caller's. Otherwise putting that clock right would drop counters early.
const add = `SELECT writlet_add($1, $2, $3, ARRAY(
	SELECT CASE keep WHEN 0 THEN 0
		ELSE keep + greatest(0, extract(epoch FROM $5::timestamptz - now()) * 1e6)::bigint END
	FROM unnest($4::bigint[]) WITH ORDINALITY AS asked (keep, place) ORDER BY place))`

// release sets a time to drop the counters that were kept for ever, and that a refund has emptied.
// Those that add changed are locked already, so it need wait for none.
const release = `UPDATE writlet_counters SET kept_until = now() + interval '30 days' WHERE name = ANY (ARRAY(
	SELECT name FROM writlet_counters
	WHERE name = ANY ($1::text[]) AND value = 0 AND kept_until = 'infinity' FOR UPDATE SKIP LOCKED))`

// Add implements [delegation.Store].
func (s *Store) Add(ctx context.Context, charges []delegation.Charge) (over string, err error) {
	var names, refunded []string
	var amounts, limits, keeps []int64
	for _, c := range charges {
		keep := c.Keep.Microseconds()
		if c.Keep != 0 {
			keep = max(0, keep) + 1 // neither shorter than asked, nor zero, which is for ever
		}
		names = append(names, c.Counter)
		amounts = append(amounts, c.Amount)
		limits = append(limits, c.Limit)
		keeps = append(keeps, keep)
		if c.Amount < 0 {
			refunded = append(refunded, c.Counter)
		}
	}
	if names == nil {
		return "", ctx.Err()
	}
	// One round trip. Under a stricter isolation, which a server may have as its
	// default, charges that meet would fail where they should wait.
	var batch pgx.Batch
	batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	added := batch.Queue(add, names, amounts, limits, keeps, time.Now())
	added.QueryRow(func(row pgx.Row) error { return row.Scan(&over) })
	if refunded != nil {
		batch.Queue(release, refunded)
	}
	batch.Queue("COMMIT")
	err = s.use(ctx, func(ctx context.Context) error { return s.pool.SendBatch(ctx, &batch).Close() })
	return over, err
}

// Read implements [delegation.Store].
func (s *Store) Read(ctx context.Context, counters []string) ([]int64, error) {
	return query[int64](ctx, s, `SELECT coalesce(c.value, 0)
		FROM unnest($1::text[]) WITH ORDINALITY AS asked (name, place)
		LEFT JOIN writlet_counters c ON c.name = asked.name AND c.kept_until >= now() ORDER BY asked.place`, counters)
}

// List implements [delegation.Lister].
func (s *Store) List(ctx context.Context, prefix string) ([]string, error) {
	// A range can use the index whatever the plan. No name of Writlet's has the last character.
	return query[string](ctx, s, `SELECT name FROM writlet_counters
		WHERE name BETWEEN ($1::text[])[1] AND ($1::text[])[2] AND value > 0 AND kept_until >= now()`,
		[]string{prefix, prefix + string(unicode.MaxRune)})
}

// query returns the one column of a statement that only reads.
func query[T any](ctx context.Context, s *Store, statement string, arg []string) (values []T, err error) {
	read := func(ctx context.Context) error {
		// It asks again, since a pooler can move one connection between servers.
		var standby bool
		err := s.pool.QueryRow(ctx, "SELECT pg_is_in_recovery(), ARRAY("+statement+")", arg).Scan(&standby, &values)
		if standby {
			return errStandby
		}
		return err
	}
	err = s.use(ctx, func(ctx context.Context) error {
		err := read(ctx)
		if err == nil || ctx.Err() != nil {
			return err
		}
		// One dropped connection should not stop running commands. Add cannot try
		// again like this, since its first try may have been committed.
		s.pool.Reset()
		return read(ctx)
	})
	return values, err
}

func (s *Store) use(ctx context.Context, f func(context.Context) error) error {
	if s == nil || s.pool == nil {
		return errors.New("the store is not open; use pgstore.Open")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := f(ctx); err != nil {
		return s.failure(ctx, err)
	}
	return nil
}

// failure keeps only the text of err, since pgx's errors carry the configuration.
func (s *Store) failure(ctx context.Context, err error) error {
	lines := s.redact(err.Error()) // pgx gives a line to each attempt
	text := "PostgreSQL: " + strings.Join(strings.Fields(lines), " ")
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", strings.TrimSuffix(text, ": "+ctx.Err().Error()), ctx.Err())
	}
	return errors.New(text)
}
