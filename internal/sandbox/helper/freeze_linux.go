package helper

import (
	"slices"
	"time"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

const (
	// A frozen command is looked at often at first, and seldom once it keeps still.
	minFreezePeriod, maxFreezePeriod = 50 * time.Millisecond, time.Second
	// maxStirs is how often it may be found to have run. A fork can race with the
	// first looks.
	maxStirs = 5
	// parentTime bounds the wait for parents to stop, in one look.
	parentTime = 100 * time.Millisecond
)

// A freezer keeps a runner's descendants stopped. A cgroup would do that by itself,
// but few users can make one. SIGSTOP can be undone from within, by a timer that
// sends SIGCONT, so the freezer keeps looking.
type freezer struct {
	stopped  map[int]bool  // processes that it has stopped, by pid
	switches map[int]int64 // of each thread seen, how often it had left a processor; -1 until it halts
	period   time.Duration
	stirs    int
}

func newFreezer() *freezer {
	return &freezer{stopped: map[int]bool{}, switches: map[int]int64{}}
}

func (f *freezer) hasStopped(pid int) bool { return f != nil && f.stopped[pid] }

// freeze stops all that runs. It returns when to do so again, or false if the
// command does not stay stopped.
func (f *freezer) freeze() (next time.Duration, holds bool) {
	stirred, deadline := false, time.Now().Add(parentTime)
	for _, p := range kernel.Descendants() {
		// A shell that saw its job stop would put it in the background.
		if p.ID == p.Group && f.stopped[p.Parent] {
			awaitHalt(p.Parent, deadline)
		}
		for _, id := range kernel.ThreadsOf(p.ID) {
			stirred = f.stop(p.ID, id) || stirred
		}
	}
	f.period = min(2*f.period, maxFreezePeriod)
	if stirred || f.period == 0 {
		f.stirs++
		f.period = minFreezePeriod
	}
	return f.period, f.stirs <= maxStirs
}

// stop stops one thread, and reports whether it has run since it was last told to.
// A signal to the process would not do: it can wait on a thread that is in vfork.
func (f *freezer) stop(pid, id int) (stirred bool) {
	t, ok := kernel.ReadThread(pid, id)
	if !ok {
		return false
	}
	before, known := f.switches[id]
	if t.IsHalted() {
		f.switches[id] = kernel.SwitchesOf(pid, id)
		return !known || before >= 0 && before != f.switches[id]
	}
	f.switches[id], f.stopped[pid] = -1, true
	_ = unix.Tgkill(pid, id, unix.SIGSTOP) // it may just have ended
	isInLongCall := before < 0 && t.StopPending
	return !isInLongCall
}

func awaitHalt(pid int, deadline time.Time) {
	for time.Now().Before(deadline) {
		if p, ok := kernel.ReadProcess(pid); !ok || p.IsHalted() {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// thaw continues what freeze stopped, children first, so that no parent finds one stopped.
func (f *freezer) thaw() {
	if f == nil {
		return
	}
	for _, p := range slices.Backward(kernel.Descendants()) {
		if f.stopped[p.ID] {
			p.Signal(unix.SIGCONT)
		}
	}
}
