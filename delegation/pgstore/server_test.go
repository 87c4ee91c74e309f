//go:build unix

package pgstore_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/writlet/writlet/internal/testing/testenv"
)

const password = "hunter2-secret"

// A server is a PostgreSQL of the test's own, on loopback.
type server struct {
	bin, dir  string
	port      int
	running   *exec.Cmd
	exited    chan struct{}
	databases int
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func findPostgres(t *testing.T) string {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); found != nil {
		return filepath.Dir(found[len(found)-1])
	}
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		testenv.Unavailable(t, "PostgreSQL is not installed; on Debian, install the package postgresql")
	}
	return filepath.Dir(initdb)
}

// PostgreSQL refuses to run as root.
const nobody = 65534

func newServer(t *testing.T) *server {
	s := &server{bin: findPostgres(t)}
	var err error
	s.dir, err = os.MkdirTemp("", "writlet-postgres-") // t.TempDir is closed to other users
	check(t, err)
	t.Cleanup(func() {
		s.crash(t)
		check(t, os.RemoveAll(s.dir))
	})
	testenv.Write(t, s.dir, map[string]string{"password": password})
	if os.Getuid() == 0 {
		check(t, os.Chown(s.dir, nobody, nobody))
		check(t, os.Chown(filepath.Join(s.dir, "password"), nobody, nobody))
	}
	initdb := s.command("initdb", "-D", "data", "-U", "writlet", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "--no-locale", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	s.port = freePort(t)
	s.start(t)
	return s
}

func freePort(t *testing.T) int {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, free.Close())
	return free.Addr().(*net.TCPAddr).Port
}

// laggingStandby starts a copy of the server that gets none of its later changes.
func (s *server) laggingStandby(t *testing.T) *server {
	run(t, s.url("postgres"), "ALTER DATABASE postgres SET default_transaction_isolation = 'read committed'")
	run(t, s.url("postgres"), "CHECKPOINT")
	s.crash(t)
	standby := &server{bin: s.bin, dir: s.dir + "-standby", port: freePort(t)}
	t.Cleanup(func() {
		standby.crash(t)
		check(t, os.RemoveAll(standby.dir))
	})
	check(t, exec.Command("cp", "-a", s.dir, standby.dir).Run())
	testenv.Write(t, filepath.Join(standby.dir, "data"), map[string]string{"standby.signal": ""})
	standby.start(t)
	s.start(t)
	return standby
}

func (s *server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, name), args...)
	cmd.Dir, cmd.Env = s.dir, []string{"LC_ALL=C"}
	if os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// start gives the server the defaults that suit a store least: commits that a
// crash loses, and an isolation under which writers that meet fail.
func (s *server) start(t *testing.T) {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	check(t, err)
	cmd := s.command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", fmt.Sprint(s.port), "-k", "", "--fsync=off", "--max_connections=200",
		"--synchronous_commit=off", "--wal_writer_delay=10s", "--default_transaction_isolation=serializable")
	cmd.Stderr = log
	check(t, cmd.Start())
	check(t, log.Close())
	exited := make(chan struct{})
	s.running, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // its log says more
		close(exited)
	}()
	for {
		if conn, err := pgx.Connect(t.Context(), s.url("postgres")); err == nil {
			check(t, conn.Close(t.Context()))
			return
		}
		select {
		case <-exited:
			out, _ := os.ReadFile(log.Name())
			t.Fatalf("PostgreSQL did not start:\n%s", out)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// crash stops the server at once, with nothing written out.
func (s *server) crash(t *testing.T) {
	if s.running != nil {
		if err := s.running.Process.Signal(syscall.SIGQUIT); err != nil {
			t.Error(err)
		}
		<-s.exited
		s.running = nil
	}
}

func (s *server) address() string { return fmt.Sprint("127.0.0.1:", s.port) }

func (s *server) url(database string) string {
	return fmt.Sprintf("postgres://writlet:%s@%s/%s?sslmode=disable", password, s.address(), database)
}

// newDatabase returns the URL of an empty database.
func (s *server) newDatabase(t *testing.T) string {
	s.databases++
	name := fmt.Sprint("test", s.databases)
	run(t, s.url("postgres"), "CREATE DATABASE "+name)
	return s.url(name)
}

// run runs one statement, and returns the number of rows that it gave or changed.
func run(t *testing.T, url, statement string) int64 {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	check(t, err)
	defer func() { check(t, conn.Close(context.Background())) }()
	tag, err := conn.Exec(t.Context(), statement)
	check(t, err)
	return tag.RowsAffected()
}

// pooler starts PgBouncer in transaction mode, and returns its address. Each transaction
// gets another connection than the last, and finds nothing left there.
func (s *server) pooler(t *testing.T) string {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = testenv.Program(t, "/usr/sbin/pgbouncer")
	}
	port := freePort(t)
	testenv.Write(t, s.dir, map[string]string{
		"users": fmt.Sprintf("%q %q\n", "writlet", password),
		"pooler.ini": fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
server_reset_query_always = 1
`, s.port, port),
	})
	if os.Getuid() == 0 {
		check(t, os.Chown(filepath.Join(s.dir, "users"), nobody, nobody))
		check(t, os.Chown(filepath.Join(s.dir, "pooler.ini"), nobody, nobody))
	}
	var log testenv.Output
	cmd := (&server{bin: filepath.Dir(program), dir: s.dir}).command("pgbouncer", "pooler.ini")
	cmd.Stderr = &log
	check(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	log.Await(t, "process up")
	return fmt.Sprint("127.0.0.1:", port)
}
