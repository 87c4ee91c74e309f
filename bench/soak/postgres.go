//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/writlet/writlet/delegation/pgstore"
)

// A postgres is a server of the soak's own, which listens only on a socket in its folder.
type postgres struct {
	bin, dir string
	running  *exec.Cmd
}

const nobody = 65534 // PostgreSQL refuses to run as root

func newPostgres() (*postgres, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if found == nil {
		return nil, errors.New("it needs Debian's package postgresql")
	}
	dir, err := os.MkdirTemp("/var/tmp", "writlet-postgres-")
	if err != nil {
		return nil, err
	}
	p := &postgres{bin: found[len(found)-1], dir: dir}
	if os.Getuid() == 0 {
		err = os.Chown(dir, nobody, nobody)
	}
	if err == nil {
		err = p.command("initdb", "-D", "data", "-U", "writlet", "-A", "trust", "-E", "UTF8", "--no-locale").Run()
	}
	if err == nil {
		err = p.start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting PostgreSQL: %w", err), p.remove())
	}
	return p, nil
}

func (p *postgres) url() string { return "postgres://writlet@/postgres?host=" + p.dir }

func (p *postgres) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, name), args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = p.dir, []string{"LC_ALL=C"}, new(syscall.SysProcAttr)
	if os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func (p *postgres) start() (err error) {
	server := p.command("postgres", "-D", "data", "-h", "", "-k", p.dir)
	if err := server.Start(); err != nil {
		return err
	}
	p.running = server
	for range 600 {
		var store *pgstore.Store
		if store, err = pgstore.Open(context.Background(), p.url()); err == nil {
			return store.Close()
		}
		time.Sleep(100 * time.Millisecond)
	}
	return err
}

// crash stops the server at once, with nothing written out.
func (p *postgres) crash() error {
	server := p.running
	if p.running = nil; server == nil {
		return nil
	}
	err := server.Process.Signal(syscall.SIGQUIT)
	_ = server.Wait() // it was told to fail
	return err
}

func (p *postgres) restart() error { return errors.Join(p.crash(), p.start()) }
func (p *postgres) remove() error  { return errors.Join(p.crash(), os.RemoveAll(p.dir)) }
