package supervisor

import (
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// noteWritten keeps the stamp of a file that the command may now write to. The
// supervisor never sees a write, so only the stamp tells whether there was one.
func (c *call) noteWritten(t *target, st *unix.Stat_t, isMade bool) {
	path := t.At.Path
	if _, known := c.cmd.written[path]; known || t.unnamed >= 0 || !c.policy.isHosts(path) {
		return
	}
	// A file's times lag the clock, so one that has just changed could change again unseen.
	const tick = 20 * time.Millisecond
	stamp := kernel.StampOf(st)
	if isMade || time.Since(time.Unix(st.Ctim.Unix())) < tick || c.cmd.record.hasChanged(path) {
		stamp = kernel.Stamp{}
	}
	c.cmd.written[path] = stamp
}

// restoreUnwritten takes back the record of files that were opened for writing and not written.
func (c *command) restoreUnwritten() {
	for path, before := range c.written {
		var st unix.Stat_t
		if before != (kernel.Stamp{}) && unix.Lstat(path, &st) == nil && kernel.StampOf(&st) == before {
			c.record.restore(path)
		}
	}
}

// deletions returns how many files a change takes from the host. As for the file tools,
// a folder does not count, nor does a file that only moves.
func (c *call) deletions(o operation, t *target) (n int64) {
	for _, e := range t.Effects {
		if o.verb == fileop.Remove && e.Kind == capability.EffectDelete && !e.Dir &&
			c.policy.isHosts(e.Target) && !c.cmd.made[e.Target] {
			n++
		}
	}
	return n
}

// meterPeriod is how often written files are measured. A command can overshoot in
// between, and is then undone.
const meterPeriod = 20 * time.Millisecond

// meter keeps the host told of the command's usage, for the last time when it has ended.
func (s *Supervisor) meter(cmd *command) {
	tick := time.NewTicker(meterPeriod)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			_ = s.charge(cmd, 0) // if it is over, that stops it
		case <-cmd.ended:
			_ = s.charge(cmd, 0)
			return
		}
	}
}

// charge asks the host whether the usage so far, and some more deletions, are within budget.
func (s *Supervisor) charge(cmd *command, deletions int64) error {
	cmd.asking.Lock()
	defer cmd.asking.Unlock()
	s.changing.Lock()
	cmd.deleted += deletions
	usage := Usage{FilesDeleted: cmd.deleted}
	for path, before := range cmd.written {
		var st unix.Stat_t
		if unix.Lstat(path, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFREG && kernel.StampOf(&st) != before {
			usage.BytesWritten += st.Size
		}
	}
	s.changing.Unlock()
	if usage == cmd.charged {
		return nil
	}
	if !cmd.ask(Question{Charge: usage}) {
		// Killed by the host, the supervisor would go first, and their calls fail noisily.
		for _, p := range kernel.Descendants() {
			p.Signal(unix.SIGKILL)
		}
		return unix.EDQUOT
	}
	cmd.charged = usage
	return nil
}

// hasChanged reports whether there is a record of a change to the file at path.
func (r *record) hasChanged(path string) bool {
	return r.has(capability.EffectWrite, path) || r.hasRemoved(path)
}

// hasRemoved reports whether what was at path before the command has been removed.
func (r *record) hasRemoved(path string) bool { return r.has(capability.EffectDelete, path) }

func (r *record) has(kind capability.Kind, path string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changes < 0 || // there is no telling
		r.seen[event{effect: capability.Effect{Kind: kind, Target: path}}] ||
		r.seen[event{effect: capability.Effect{Kind: kind, Target: path, Dir: true}}]
}
