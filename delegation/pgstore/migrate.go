package pgstore

import (
	"context"
	"embed"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// A migration's version is its place in the order of names. One that has been
// released never changes.
//
//go:embed migrations/*.sql
var migrations embed.FS

const (
	// migrationLock is "writlet" in ASCII.
	migrationLock = "SELECT pg_advisory_xact_lock(x'777269746c6574'::bigint)"
	// A table that exists is not created again, even IF NOT EXISTS, so that a role
	// with no right to create can open a database that is up to date.
	createVersions = `DO $$ BEGIN
		IF NOT EXISTS (
			SELECT FROM pg_tables WHERE tablename = 'writlet_migrations' AND schemaname = ANY (current_schemas(false))
		) THEN
			CREATE TABLE writlet_migrations (
				version integer PRIMARY KEY,
				applied_at timestamptz NOT NULL DEFAULT now()
			);
		END IF;
	END $$`
)

// migrate applies all the missing migrations or none, one machine at a time.
func (s *Store) migrate(ctx context.Context) error {
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return err
	}
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		version, err := lockVersion(ctx, tx)
		if err != nil {
			return err
		}
		if version > len(files) {
			return fmt.Errorf("the database is at version %d, and this program knows only %d; upgrade Writlet",
				version, len(files))
		}
		for ; version < len(files); version++ {
			if err := apply(ctx, tx, version+1, files[version].Name()); err != nil {
				return fmt.Errorf("migration %d: %w", version+1, err)
			}
		}
		return nil
	})
}

func lockVersion(ctx context.Context, tx pgx.Tx) (version int, err error) {
	// A machine that freezes here must not keep the others from starting.
	const idleTimeout = "SET LOCAL idle_in_transaction_session_timeout = '5s'"
	for _, statement := range []string{idleTimeout, migrationLock, createVersions} {
		if _, err := tx.Exec(ctx, statement); err != nil {
			return 0, err
		}
	}
	err = tx.QueryRow(ctx, "SELECT greatest(0, max(version)) FROM writlet_migrations").Scan(&version)
	return version, err
}

func apply(ctx context.Context, tx pgx.Tx, version int, name string) error {
	script, err := migrations.ReadFile("migrations/" + name)
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, string(script)); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, "INSERT INTO writlet_migrations (version) VALUES ($1)", version)
	return err
}
