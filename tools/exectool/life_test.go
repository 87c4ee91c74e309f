package exectool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

var sleepers atomic.Int64

// sleeper returns a script that detaches a child and waits, and a test of
// whether that child is alive.
func sleeper() (script string, alive func() bool) {
	seconds := fmt.Sprintf("600.%d0%d", os.Getpid(), sleepers.Add(1))
	return "(setsid sleep " + seconds + " &); sleep 600", func() bool {
		names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		return slices.ContainsFunc(names, func(name string) bool {
			data, _ := os.ReadFile(name)
			return string(data) == "sleep\x00"+seconds+"\x00"
		})
	}
}

func TestEndingReturnsOnceProcessesAreGone(t *testing.T) {
	for _, how := range []string{"done", "parent's done", "close"} {
		f := newFixture(t, nil)
		parent, parentDone, err := f.Guard.Delegate(f.writer(), "parent", capability.Write("."), capability.Exec())
		must(t, err)
		ctx, done, err := f.Guard.Delegate(parent, "child", capability.Write("."), capability.Exec())
		must(t, err)
		script, alive := sleeper()
		job, err := f.shell(ctx, script).Background()
		must(t, err)
		eventually(t, "the child runs", alive)
		end, want := map[string]func(){"done": done, "parent's done": parentDone}[how], capability.ErrDenied
		if end == nil {
			end, want = func() { must(t, f.runner.Close()) }, ErrClosed
		}
		end()
		if alive() || len(f.Records(provenance.Filter{Tool: "exec"})) != 2 || len(f.runner.tasks) != 0 {
			t.Errorf("%s returned before the command was gone, logged and cleared away", how)
		}
		if _, err := job.Wait(); !errors.Is(err, want) {
			t.Errorf("%s: %v", how, err)
		}
		if err := f.shell(ctx, "true").Run(); !errors.Is(err, want) {
			t.Errorf("%s: the next command: %v", how, err)
		}
		if got := f.bare("ls -A"); got != "readme\n" {
			t.Errorf("%s left %q", how, got)
		}
	}
}

func TestStopping(t *testing.T) {
	for how, want := range map[string]error{
		"cancel": context.Canceled, "own time": context.DeadlineExceeded, "token's time": context.DeadlineExceeded,
		"expiry": capability.ErrDenied, "revocation": capability.ErrDenied,
	} {
		t.Run(how, func(t *testing.T) {
			f := newFixture(t, nil)
			t.Parallel()
			request := withTools()
			request.TTL = map[string]time.Duration{"expiry": 4 * time.Second}[how]
			request.Limits.Timeout = map[string]time.Duration{"token's time": time.Second, "own time": time.Hour}[how]
			ctx, cancel := context.WithCancel(f.Context(request))
			defer cancel()
			script, alive := sleeper()
			cmd := f.shell(ctx, script)
			cmd.Limits.Time = map[string]time.Duration{"own time": time.Second, "token's time": time.Hour}[how]
			must(t, cmd.Start())
			switch how {
			case "cancel":
				eventually(t, "the child runs", alive)
				cancel()
			case "revocation":
				eventually(t, "the child runs", alive)
				must(t, delegation.Revoke(ctx, f.Store, tools.GrantFrom(ctx).ID()))
			}
			if err := cmd.Wait(); !errors.Is(err, want) || alive() || killedBy(cmd.Result, "time") != strings.HasSuffix(how, "time") {
				t.Errorf("%v, %+v", err, cmd.Result)
			}
		})
	}
}

func killedBy(r *Result, limit string) bool {
	return slices.ContainsFunc(r.Limits, func(l Limit) bool { return l.Name == limit && l.Killed && l.How != "" })
}

func TestLimits(t *testing.T) {
	f := newFixture(t, nil)
	f.runner.config.TmpBytes = 1 << 20
	ctx := f.writer()
	f.passes(ctx, "head -c 500000 /dev/zero > /tmp/a")
	f.failsWith(ctx, "No space", "head -c 600000 /dev/zero > /tmp/b")

	for _, script := range []string{"yes", "yes | head -c 1001"} {
		cmd := f.shell(ctx, script)
		cmd.Limits.Output = 1000
		if out, err := cmd.Output(); err == nil || len(out) != 1000 || !killedBy(cmd.Result, "output") {
			t.Errorf("%s: %v, %d bytes", script, err, len(out))
		}
	}

	cmd := f.shell(ctx, `x=$(head -c 40000000 /dev/zero | tr '\0' a); sleep 600`)
	cmd.Limits.Memory = 20 << 20
	if err := cmd.Run(); err == nil || !killedBy(cmd.Result, "memory") {
		t.Errorf("memory: %v", err)
	}

	cmd = f.shell(ctx, "for i in $(seq 30); do sleep 600 & done; wait")
	cmd.Limits.Processes = 10
	if err := cmd.Run(); err == nil {
		t.Error("30 processes ran under a limit of 10")
	}

	cmd = f.shell(ctx, "yes | head -c 1000")
	cmd.Limits = Limits{Time: time.Hour, Output: 1000, Processes: 10, Memory: 20 << 20}
	must(t, cmd.Run())
	if l := cmd.Result.Limits; len(l) != 5 || slices.ContainsFunc(l, func(l Limit) bool { return l.How == "" || l.Killed }) {
		t.Errorf("within every limit: %+v", l)
	}
}

func TestJobs(t *testing.T) {
	testenv.Program(t, "python3")
	f := newFixture(t, nil)
	token := f.writer("python")
	call, endCall := context.WithCancel(token)
	started, err := f.shell(call, `exec python3 -uc "
import socket
s = socket.create_server(('127.0.0.1', 8000)); print('ready')
while True: s.accept()[0].sendall(b'served')"`).Background()
	must(t, err)
	endCall()

	job, err := f.runner.Job(token, started.ID())
	must(t, err)
	var out string
	eventually(t, "the server is ready", func() bool { out += string(job.Output()); return out == "ready\n" })
	const client = `python3 -c "import socket; print(socket.create_connection(('127.0.0.1', 8000)).recv(9).decode())"`
	if got := f.passes(token, client); got != "served\n" {
		t.Errorf("got %q", got)
	}
	other := f.writer("python")
	f.failsWith(other, "efused", client)
	if _, err := f.runner.Job(other, started.ID()); !errors.Is(err, ErrNoJob) {
		t.Errorf("another token got %v", err)
	}
	if _, err := f.runner.Job(t.Context(), started.ID()); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("no token got %v", err)
	}
	job.Kill()
	f.failsWith(token, "efused", client)
}

func TestJobOutputIsBounded(t *testing.T) {
	f := newFixture(t, nil)
	job, err := f.shell(f.writer(), "printf first; yes € | head -c 1000000; printf last").Background()
	must(t, err)
	_, err = job.Wait()
	must(t, err)
	out := string(job.Output())
	if !strings.HasPrefix(out, "first") || !strings.HasSuffix(out, "last") || len(out) > 2*jobBytes+50 || strings.ToValidUTF8(out, "") != out {
		t.Errorf("got %d bytes: %.20q", len(out), out)
	}
	if !strings.Contains(out, "bytes left out") || len(job.Output()) != 0 {
		t.Error("the cut is not marked, or the output came twice")
	}
}

func TestManyCommandsLeakNothing(t *testing.T) {
	f := newFixture(t, map[string]string{".env": secret})
	root := f.writer()
	f.passes(root, "true") // so that what lasts for good is counted
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(entries)
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	before := descriptors()
	processes, mounts := offspring()
	var group errgroup.Group
	for range 32 {
		group.Go(func() error {
			ctx, done, err := f.Guard.Delegate(root, "worker", capability.Write("."), capability.Exec())
			defer done()
			for i := 0; i < 32 && err == nil; i++ {
				_, err = f.runner.Command(ctx, "true").Output()
			}
			return err
		})
	}
	must(t, group.Wait())
	eventually(t, "no process or mount is left", func() bool {
		p, m := offspring()
		return p <= processes && m <= mounts
	})
	if table, err := os.ReadFile("/proc/self/mountinfo"); err != nil || strings.Contains(string(table), f.work) {
		t.Errorf("a mount reached the host: %v\n%s", err, table)
	}
	if after := descriptors(); after > before || len(f.runner.tasks) != 1 {
		t.Errorf("%d descriptors became %d, and %d tokens have a sandbox", before, after, len(f.runner.tasks))
	}
}

// offspring counts this process's descendants, zombies included, and their mounts.
func offspring() (processes, mounts int) {
	children := map[string][]string{}
	names, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, name := range names {
		status, _ := os.ReadFile(name) // it may have ended
		_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
		parent, _, _ := strings.Cut(rest, "\n")
		children[parent] = append(children[parent], filepath.Base(filepath.Dir(name)))
	}
	for pids := children[strconv.Itoa(os.Getpid())]; len(pids) > 0; pids = append(pids[1:], children[pids[0]]...) {
		processes, mounts = processes+1, mounts+mountsOf(pids[0])
	}
	return processes, mounts
}

func mountsOf(pid string) int {
	table, _ := os.ReadFile("/proc/" + pid + "/mountinfo") // it may have ended
	return strings.Count(string(table), "\n")
}

func TestAFailureToLogIsNotTakenForAnExit(t *testing.T) {
	f := newFixture(t, nil)
	job, err := f.shell(f.writer(), "sleep 600").Background()
	must(t, err)
	must(t, f.Log.Close())
	job.Kill()
	if _, err := job.Wait(); !errors.Is(err, provenance.ErrClosed) || errors.As(err, new(*ExitError)) {
		t.Errorf("got %v", err)
	}
}

func TestCallsWithProofsShareTheirTokensSpace(t *testing.T) {
	f := newFixture(t, nil)
	holder := tools.GrantFrom(f.Context(withTools(), capability.Tool("count", nil)))
	count := tools.WrapJSON(f.Guard, "count", func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		return f.shell(ctx, "echo >> /tmp/calls; wc -l < /tmp/calls").Output()
	})
	for _, want := range []string{"1\n", "2\n"} {
		presentation, err := holder.Prove(t.Context(), delegation.Invocation{Tool: "count", Args: []byte("{}")})
		must(t, err)
		if got, err := count.CallWithProof(t.Context(), presentation, "", []byte("{}")); string(got) != want {
			t.Errorf("got %q, %v", got, err)
		}
	}
}
