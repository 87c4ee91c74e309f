package processes

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/bench/internal/paired"
	"github.com/writlet/writlet/capability"
)

// BenchmarkFirstCommand runs /bin/true in a sandbox that is built for it.
//
//   - bwrap makes its namespaces and mounts, and runs it.
//   - writlet runs it under a token that has run nothing yet. It finds the
//     toolchains and the protected paths, makes the same mounts, adds Landlock,
//     seccomp and a proxy port, and logs the token and the command. The sandbox
//     then stays, for the token's next command.
//   - lifetime also times what comes before and after: signing the token, and
//     ending it, which waits until nothing is left but a dying supervisor.
//
// The host has run commands before, so its launcher, one small process, is
// already up. BenchmarkRun starts from nothing. No sandbox is built ahead of time,
// but Writlet builds one on two cores, where bwrap uses one.
func BenchmarkFirstCommand(b *testing.B) {
	d := newDesk(b, smallWorkspace)
	host, root := d.open(onDisk(b))
	bwrap := d.bwrapLike(root, host)
	memoryHost, memoryRoot := d.open(inMemory(b))
	paired.Compare(b, 1,
		paired.Side{Name: "bwrap", Prepare: settle, Run: func() error { return bwrap("/bin/true").Run() }},
		underNewToken(root, "writlet", host),
		underNewToken(memoryRoot, "tmpfs", memoryHost),
		paired.Side{Name: "lifetime", Prepare: settle, Run: func() error {
			ctx, done, err := delegate(root, host)
			if err != nil {
				return err
			}
			defer done()
			return host.Command(ctx, "/bin/true").Run()
		}})
}

func underNewToken(root context.Context, name string, host *writlet.Host) paired.Side {
	ctx, done := root, func() {}
	return paired.Side{
		Name: name,
		Prepare: func() (err error) {
			done()
			ctx, done, err = delegate(root, host)
			return errors.Join(err, settle())
		},
		Run: func() error { return host.Command(ctx, "/bin/true").Run() },
	}
}

// settle lets the kernel clear the last sandbox away, which neither Writlet nor
// bwrap waits for, so that this falls on no other side.
func settle() error {
	time.Sleep(40 * time.Millisecond)
	return nil
}

// delegate passes on all that the default policy grants.
func delegate(root context.Context, host *writlet.Host) (context.Context, func(), error) {
	return host.Delegate(root, "benchmark", capability.Write("."), capability.Exec())
}

// BenchmarkLaterCommand runs /bin/true under a token that has run it before.
//
//   - bare is os/exec, from the same process.
//   - writlet opens a proxy port, checks and logs the
//     program, runs it in the token's sandbox, kills what it left, and logs the result.
func BenchmarkLaterCommand(b *testing.B) {
	b.Run("small", func(b *testing.B) { compareLater(b, smallWorkspace) })
	b.Run("heap=1GiB", func(b *testing.B) {
		heap := make([][]byte, 1<<20)
		for i := range heap {
			heap[i] = bytes.Repeat([]byte{1}, 1<<10)
		}
		runtime.GC() // so that none is under way when the clock starts
		compareLater(b, smallWorkspace)
		runtime.KeepAlive(heap)
	})
	b.Run("files=100000", func(b *testing.B) { compareLater(b, largeWorkspace) })
}

func compareLater(b *testing.B, files int) {
	d := newDesk(b, files)
	side := func(name, state string) paired.Side {
		host, ctx := d.open(state)
		run := func() error { return host.Command(ctx, "/bin/true").Run() }
		must(b, run())
		return paired.Side{Name: name, Run: run}
	}
	paired.Compare(b, 10,
		paired.Side{Name: "bare", Run: func() error { return d.command("/bin/true").Run() }},
		side("writlet", onDisk(b)), side("tmpfs", inMemory(b)))
}
