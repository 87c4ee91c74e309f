//go:build unix

package pgstore_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/delegation/internal/storetest"
	"github.com/writlet/writlet/delegation/pgstore"
)

func TestMain(m *testing.M) { os.Exit(storetest.Main(m, opener)) }

// opener fixes the size of the pool, which otherwise grows with the machine.
func opener(ctx context.Context, url string) (delegation.Store, error) {
	return pgstore.Open(ctx, url+"&pool_max_conns=4")
}

func open(t *testing.T, url string) *pgstore.Store {
	t.Helper()
	store, err := pgstore.Open(t.Context(), url)
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	return store
}

// refused fails the test unless Open fails as wanted, and keeps the password back.
func refused(t *testing.T, url, want string) {
	t.Helper()
	_, err := pgstore.Open(t.Context(), url)
	if text := fmt.Sprintf("%v %#v", err, err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") || strings.Contains(text, "secret") {
		t.Errorf("Open(%q) = %v, want %q", url, err, want)
	}
}

func TestPostgreSQL(t *testing.T) {
	s := newServer(t)
	storetest.Contract(t, func(t *testing.T) delegation.Store { return open(t, s.newDatabase(t)) })
	storetest.Processes(t, opener, s.newDatabase)
	t.Run("migrations", s.testMigrations)
	t.Run("expired rows", s.testExpiredRows)
	t.Run("dropped connections", s.testDroppedConnections)
	t.Run("passwords", s.testPasswords)
	t.Run("refunded rows", s.testRefundedRows)
	t.Run("labels and questions", s.testLabels)
	t.Run("PgBouncer", s.testPgBouncer)
	t.Run("crash", s.testCrash)
	t.Run("slow clock", s.testSlowClock)
	t.Run("standby", s.testStandby)
}

func (s *server) testMigrations(t *testing.T) {
	url := s.newDatabase(t)
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			store, err := pgstore.Open(t.Context(), url)
			if err := errors.Join(err, store.Close()); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()

	run(t, url, "CREATE ROLE worker LOGIN PASSWORD '"+password+"'")
	run(t, url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	run(t, url, "GRANT SELECT ON writlet_migrations TO worker")
	run(t, url, "GRANT SELECT, INSERT, UPDATE, DELETE ON writlet_counters TO worker")
	storetest.Add(t, open(t, strings.Replace(url, "writlet:", "worker:", 1)), "", storetest.Charge("a", 1, 1))

	run(t, url, "CREATE SCHEMA apart")
	storetest.Holds(t, open(t, url+"&search_path=apart"), "a", 0)

	run(t, url, "INSERT INTO writlet_migrations (version) VALUES (99)")
	refused(t, url, "upgrade Writlet")
}

func (s *server) testExpiredRows(t *testing.T) {
	url := s.newDatabase(t)
	store := open(t, url)
	for i := range 200 {
		storetest.Add(t, store, "", storetest.Charge("kept", 1, 999), delegation.Charge{Counter: fmt.Sprint(i), Amount: 1, Limit: 1, Keep: 1})
	}
	storetest.Add(t, store, "z", storetest.Charge("x", 1, 1), storetest.Charge("y", 1, 1), storetest.Charge("z", 1, 0))
	storetest.Holds(t, store, "kept", 200)
	if rows := run(t, url, "SELECT FROM writlet_counters"); rows > 2 {
		t.Errorf("%d rows are left", rows)
	}
}

func (s *server) testDroppedConnections(t *testing.T) {
	url := s.newDatabase(t)
	store := open(t, url)
	storetest.Add(t, store, "", storetest.Charge("a", 1, 1))
	const others = " FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
	run(t, url, "SELECT pg_terminate_backend(pid)"+others)
	for run(t, url, "SELECT"+others) > 0 {
		time.Sleep(time.Millisecond)
	}
	storetest.Holds(t, store, "a", 1)
}

func (s *server) testPasswords(t *testing.T) {
	refused(t, strings.Replace(s.url("postgres"), password, "hunter2", 1), "password authentication failed")
	refused(t, s.url(password), "does not exist")
	store := open(t, s.newDatabase(t))
	if text := fmt.Sprintf("%v %+v %#v", store, store, store); strings.Contains(text, password) {
		t.Errorf("the store prints as %s", text)
	}
}

func (s *server) testCrash(t *testing.T) {
	url, ctx := s.newDatabase(t), t.Context()
	store, id := open(t, url), strings.Repeat("ab", 32)
	storetest.Add(t, store, "", delegation.Charge{Counter: "budget", Amount: 5, Limit: 5, Keep: time.Hour})
	check(t, delegation.Revoke(ctx, store, id))

	s.crash(t)
	_, readErr := store.Read(ctx, []string{"budget"})
	if addErr := delegation.Revoke(ctx, store, id); readErr == nil || addErr == nil {
		t.Errorf("with no server, Read gave %v and Add %v", readErr, addErr)
	}
	refused(t, url, "failed to connect")

	s.start(t)
	for _, store := range []*pgstore.Store{store, open(t, url)} {
		storetest.Holds(t, store, "revoked:"+id, 1)
		storetest.Add(t, store, "budget", storetest.Charge("budget", 1, 5))
	}
}

// The client's simulated clock stands for the right one, a year ahead of the server's.
func (s *server) testSlowClock(t *testing.T) {
	url, right := s.newDatabase(t), time.Now().AddDate(1, 0, 0)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(right))
		storetest.Add(t, open(t, url), "", delegation.Charge{Counter: "budget", Amount: 1, Limit: 1, Keep: time.Hour})
	})
	kept := fmt.Sprintf("SELECT FROM writlet_counters WHERE extract(epoch FROM kept_until) - %d BETWEEN 3600 AND 7200", right.Unix())
	if run(t, url, kept) != 1 {
		t.Error("the budget will be refilled when the server's clock is put right")
	}
}

func (s *server) testStandby(t *testing.T) {
	const committed = "&default_transaction_isolation=read%20committed" // a standby has no stricter
	url, ctx, id := s.newDatabase(t)+committed, t.Context(), strings.Repeat("cd", 32)
	open(t, url)
	standby := s.laggingStandby(t)
	via := func(servers ...*server) string {
		var hosts []string
		for _, each := range servers {
			hosts = append(hosts, each.address())
		}
		return strings.Replace(url, s.address(), strings.Join(hosts, ","), 1)
	}
	check(t, delegation.Revoke(ctx, open(t, url), id))
	if run(t, via(standby), "SELECT FROM writlet_counters") != 0 {
		t.Fatal("the standby has the revocation")
	}

	refused(t, via(standby), "standby")
	refused(t, via(standby)+"&target_session_attrs=standby", "standby")
	stores := []*pgstore.Store{open(t, via(s, standby)), open(t, via(s, standby)+"&target_session_attrs=any")}
	s.crash(t)
	for _, store := range stores {
		if values, err := store.Read(ctx, []string{"revoked:" + id}); err == nil {
			t.Errorf("with only the standby up, Read = %v", values)
		}
	}

	s.start(t)
	stores = append(stores, open(t, via(standby, s)), open(t, via(standby, s)+"&target_session_attrs=prefer-standby"))
	for _, store := range stores {
		storetest.Holds(t, store, "revoked:"+id, 1)
	}
}

// None of these gets as far as a connection.
func TestBadURLsAreNotQuoted(t *testing.T) {
	for _, url := range []string{
		"", "host=127.0.0.1 password=hunter2 secret=1", "mysql://me:hunter2@127.0.0.1/db",
		"postgres://me:hunter2@127.0.0.1:port/db", "postgres://me:hunter2%secret@127.0.0.1/db", "postgres://127.0.0.1/db?password=hunter2&sslmode=no",
		"postgres://127.0.0.1:1/secret@127.0.0.1/db", "postgres://me:hunter2@127.0.0.1:1/secret@127.0.0.1/db",
	} {
		refused(t, url, "URL is not valid")
	}
}

func TestASilentServerDoesNotHoldUpItsCaller(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := pgstore.Open(ctx, fmt.Sprintf("postgres://me@%s/db", silent.Addr())); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Open = %v", err)
	}
	check(t, silent.Close())
}

func TestZeroStoreFails(t *testing.T) {
	for _, store := range []*pgstore.Store{nil, {}} {
		_, readErr := store.Read(t.Context(), []string{"a"})
		_, addErr := store.Add(t.Context(), []delegation.Charge{storetest.Charge("a", 1, 1)})
		if readErr == nil || addErr == nil || store.Close() != nil {
			t.Errorf("Read gave %v and Add %v", readErr, addErr)
		}
	}
}

func (s *server) testRefundedRows(t *testing.T) {
	url := s.newDatabase(t)
	store := open(t, url)
	for name, amounts := range map[string][]int64{"cleared": {1, -1}, "part": {2, -1}, "again": {1, -1, 1}} {
		for _, amount := range amounts {
			storetest.Add(t, store, "", delegation.Charge{Counter: name, Amount: amount, Limit: 2})
		}
	}
	if n := run(t, url, "SELECT FROM writlet_counters WHERE (kept_until = 'infinity') = (name <> 'cleared')"); n != 3 {
		t.Errorf("%d of 3 rows are kept for as long as they should be", n)
	}
}

func (s *server) testPgBouncer(t *testing.T) {
	pooler := s.pooler(t)
	newDatabase := func(t *testing.T) string { return strings.Replace(s.newDatabase(t), s.address(), pooler, 1) }
	storetest.Contract(t, func(t *testing.T) delegation.Store { return open(t, newDatabase(t)) })
}
