package exectool

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// tidy holds a lock until it gets SIGTERM, and then exits 0.
const tidy = `trap 'rm lock; exit 0' TERM; touch lock; while :; do sleep 0.02; done`

func TestTimeLimitsAndJobKillLetACommandClearUp(t *testing.T) {
	t.Parallel()
	f := newFixture(t, nil)
	job, err := f.shell(f.writer(), tidy).Background()
	must(t, err)
	eventually(t, "the lock is taken", func() bool { return f.exists("lock") })
	job.Kill()
	if _, err := job.Wait(); !errors.Is(err, errKilled) || f.exists("lock") {
		t.Errorf("a killed job: %v; its lock is left: %v", err, f.exists("lock"))
	}

	for _, script := range []string{tidy, "trap '' TERM; sleep 600"} {
		cmd := f.shell(f.writer(), script)
		cmd.Limits.Time = 2 * time.Second
		err := cmd.Run()
		if !errors.Is(err, context.DeadlineExceeded) || !killedBy(cmd.Result, "time") || f.exists("lock") {
			t.Errorf("%s: %v; its lock is left: %v", script, err, f.exists("lock"))
		}
	}
}

func TestLeftoversGetNoTimeOnceAuthorityEnds(t *testing.T) {
	for _, how := range []string{"cancel", "done", "revocation"} {
		f := newFixture(t, nil)
		ctx, done, err := f.Guard.Delegate(f.writer(), "child", capability.Write("."), capability.Exec())
		must(t, err)
		ctx, cancel := context.WithCancel(ctx)
		// The lock is taken only once the command itself has gone.
		cmd := f.shell(ctx, "(while kill -0 $$; do sleep 0.01; done; "+tidy+") &")
		must(t, cmd.Start())
		eventually(t, "the leftover runs", func() bool { return f.exists("lock") })
		switch how {
		case "cancel":
			cancel()
		case "done":
			done()
		case "revocation":
			must(t, delegation.Revoke(ctx, f.Store, tools.GrantFrom(ctx).ID()))
		}
		if err := cmd.Wait(); !errors.As(err, new(*ExitError)) || !f.exists("lock") {
			t.Errorf("%s: %v; the leftover got SIGTERM: %v", how, err, !f.exists("lock"))
		}
		cancel()
		done()
	}
}

func TestOutputThatIsCutIsAnError(t *testing.T) {
	t.Parallel()
	f := newFixture(t, nil)
	ctx, cancel := context.WithCancel(f.writer())
	defer cancel()
	unread, stuck := io.Pipe()
	defer func() { _ = unread.Close() }()
	cmd := f.shell(ctx, "echo lost")
	cmd.Stdout = stuck
	must(t, cmd.Start())
	eventually(t, "the command has ended", func() bool { return cmd.Signal(syscall.Signal(0)) != nil })
	cancel()
	if err := cmd.Wait(); !errors.Is(err, context.Canceled) || cmd.Result.ExitCode != 0 {
		t.Errorf("%v, %+v", err, cmd.Result)
	}
}

func TestABrokenStandardOutputDoesNotKillTheHost(t *testing.T) {
	const asHost, survived = "EXECTOOL_TEST_HOST", 42
	f := newFixture(t, nil)
	if os.Getenv(asHost) != "" {
		cmd := f.runner.Command(f.writer(), "yes")
		cmd.Stdout = os.Stdout
		_ = cmd.Run() // its result says more
		if cmd.Result.Status() == 141 && len(f.Records(provenance.Filter{Tool: "exec"})) == 2 {
			os.Exit(survived) // the testing package would write to standard output
		}
		os.Exit(1)
	}
	r, w, err := os.Pipe()
	must(t, err)
	must(t, r.Close())
	host := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	host.Env, host.Stdout = append(os.Environ(), asHost+"=1", "TMPDIR="+f.outside), w
	err = errors.Join(host.Run(), w.Close())
	if host.ProcessState.ExitCode() != survived {
		t.Errorf("the host: %v", err)
	}
}
