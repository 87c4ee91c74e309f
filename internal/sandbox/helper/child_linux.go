package helper

import (
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

const (
	// waitPeriod is how often a runner looks at processes that it is waiting for.
	waitPeriod = 5 * time.Millisecond
	// settleTime bounds the wait for a group to stop, once its leader has.
	settleTime = 500 * time.Millisecond
	// maxLeftovers bounds a list of names that the command chooses.
	maxLeftovers = 16
)

// An urgency is how soon a command's processes have to be gone.
type urgency uint8

const (
	unhurried   urgency = iota
	interrupted         // leftovers get SIGTERM without a wait
	terminated          // every process has had SIGTERM
	killed
)

// A child is a runner's hold on the command that it has started.
type child struct {
	pid int // also its process group
	// onStop is called whenever the command is stopped, other than for its lease.
	onStop func(syscall.Signal)
	// verdicts has the answer to the one question that the host has been asked.
	verdicts chan wire.Verdict

	mu      sync.Mutex
	reaped  bool // so pid may come to mean another process
	urgency urgency
	end     wire.Ended

	lease   time.Duration // when it lapses, by [monotonic]
	lapse   *time.Timer
	freezer *freezer // nil unless the lease has lapsed
	resume  bool     // continue the group once the lease holds
}

// wait returns when the command and all that it started are gone.
func (c *child) wait(limits wire.SampledLimits) wire.Ended {
	stopWatching := watchLimits(limits, c.kill)
	c.awaitExit()
	c.awaitLeftovers()
	stopWatching()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.urgency, c.freezer = killed, nil
	c.lapse.Stop()
	kernel.KillAll()
	return c.end
}

// awaitExit reaps orphans until the command itself ends.
func (c *child) awaitExit() {
	var user, system time.Duration
	for {
		var status syscall.WaitStatus
		var usage syscall.Rusage
		got, err := kernel.Retry(func() (int, error) {
			return syscall.Wait4(-1, &status, unix.WALL|unix.WUNTRACED, &usage)
		})
		if err != nil {
			syscall.Exit(1) // the command is lost; whatever is left goes with the runner
		}
		if status.Stopped() {
			if got == c.pid && c.settle() {
				c.onStop(status.StopSignal())
			}
			continue
		}
		user += time.Duration(usage.Utime.Nano())
		system += time.Duration(usage.Stime.Nano())
		if got == c.pid {
			c.mu.Lock()
			c.reaped = true
			c.end.Status, c.end.User, c.end.System = status, user, system
			c.mu.Unlock()
			return
		}
	}
}

// settle reports whether the command has stopped, other than for its lease. It
// gives the rest of the group time to do so: an editor under a shell first puts
// the screen back.
func (c *child) settle() bool {
	runs := func(t kernel.Task) bool { return t.Group == c.pid && !t.IsHalted() }
	for range settleTime / waitPeriod {
		if !slices.ContainsFunc(kernel.Descendants(), runs) {
			break
		}
		time.Sleep(waitPeriod)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	leader, _ := kernel.ReadProcess(c.pid)
	return leader.State == kernel.StateStopped && !c.freezer.hasStopped(c.pid)
}

// awaitLeftovers lets what the command left running finish, and then asks it to.
func (c *child) awaitLeftovers() {
	if !c.outlasts(wire.LeftoverTime, interrupted) {
		return
	}
	c.terminate()
	if !c.outlasts(wire.TerminateTime, killed) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.end.Leftovers == nil && c.end.Status.Exited() { // they get no SIGTERM if they are to be killed at once
		c.end.Leftovers = namesOf(kernel.Descendants())
	}
}

// outlasts reports whether any process is left after d, or when the urgency has
// risen to until. Time spent frozen does not count.
func (c *child) outlasts(d time.Duration, until urgency) bool {
	for kernel.ReapEnded(nil) {
		c.mu.Lock()
		urgent, frozen := c.urgency >= until, c.freezer != nil
		c.mu.Unlock()
		switch {
		case urgent || d <= 0:
			return true
		case frozen:
			time.Sleep(wire.RenewPeriod)
		default:
			began := time.Now()
			time.Sleep(waitPeriod)
			d -= min(time.Since(began), wire.RenewPeriod)
		}
	}
	return false
}

// terminate sends SIGTERM to every process, once.
func (c *child) terminate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.urgency >= terminated {
		return
	}
	c.urgency, c.end.Terminated = terminated, !c.reaped
	all := kernel.Descendants()
	if c.reaped {
		c.end.Leftovers = namesOf(all)
	}
	for _, p := range all {
		p.Signal(unix.SIGTERM)
		if p.State == kernel.StateStopped && c.freezer == nil {
			p.Signal(unix.SIGCONT) // or it could not act on it
		}
	}
}

func namesOf(processes []kernel.Task) (names []string) {
	for _, p := range processes {
		if !p.HasExited() {
			names = append(names, p.Name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	return names[:min(len(names), maxLeftovers)]
}

// kill ends every process at once, for passing a limit or else on request.
func (c *child) kill(passed wire.PassedLimit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.killLocked(passed)
}

func (c *child) killLocked(passed wire.PassedLimit) {
	if c.urgency == killed {
		return
	}
	c.urgency, c.end.Passed = killed, passed
	if !c.reaped {
		_ = unix.Kill(-c.pid, unix.SIGKILL) // the rest go when it has
		_ = unix.Kill(c.pid, unix.SIGKILL)  // it may have left its group
	}
}

// signal reaches the command's process group, as a terminal's signals do. Once
// the command has ended, one that would have ended it ends its leftovers.
func (c *child) signal(sig syscall.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.urgency == killed:
	case sig == unix.SIGKILL:
		c.killLocked(wire.PassedNone)
	case sig == unix.SIGCONT && c.freezer != nil:
		c.resume = true
	case !c.reaped:
		_ = unix.Kill(-c.pid, sig) // it may just have ended
	case sig == unix.SIGTSTP:
		c.onStop(sig) // the host may be waiting for that
	case sig == unix.SIGHUP || sig == unix.SIGINT || sig == unix.SIGQUIT || sig == unix.SIGTERM:
		c.urgency = max(c.urgency, interrupted)
	}
}
