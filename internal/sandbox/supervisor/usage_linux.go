package supervisor

import (
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// noteWritten keeps the stamp of a file that the command may now write to. The
// supervisor never sees a write, so only the stamp tells whether there was one.
func (c *call) noteWritten(t *target, st *unix.Stat_t, isMade bool) {
	path := t.At.Path
	if _, known := c.cmd.written[path]; known || t.unnamed >= 0 || !c.policy.isHosts(path) {
		return
	}
	stamp := stampBefore(st)
	if isMade || c.cmd.record.hasChanged(path) {
		stamp = kernel.Stamp{}
	}
	c.watch(path, stamp)
}

// stampBefore returns a stamp that any write from now on will differ from.
func stampBefore(st *unix.Stat_t) kernel.Stamp {
	// A file's times lag the clock, so one that has just changed could change again unseen.
	const tick = 20 * time.Millisecond
	if time.Since(time.Unix(st.Ctim.Unix())) < tick {
		return kernel.Stamp{}
	}
	return kernel.StampOf(st)
}

// watch counts the file at path as written once it lacks a stamp.
func (c *call) watch(path string, stamp kernel.Stamp) {
	c.cmd.written[path] = stamp
	if c.setup.Counts {
		c.cmd.watched[path] = true
		write := capability.Effect{Kind: capability.EffectWrite, Target: path}
		c.cmd.record.add(event{watched, write, fmt.Sprint(stamp)})
	}
}

// unwatch is for a path to which a file has moved that the command has not written.
func (c *call) unwatch(path string) {
	var st unix.Stat_t
	if c.cmd.watched[path] && unix.Lstat(path, &st) == nil {
		c.watch(path, kernel.StampOf(&st)) // for [Report.BytesWritten]
	}
	delete(c.cmd.written, path)
}

// isHostsFile reports whether t is a regular file of the host's, or the place for one.
func (c *call) isHostsFile(t *target) bool {
	return (t.At.Info == nil || t.At.Info.Mode().IsRegular()) && c.policy.isHosts(t.At.Path)
}

// needsRoom reports whether the host has yet to say that any bytes are left for a change.
// What a command overshoots may be beyond undoing, so it must not start with none.
func (c *call) needsRoom(o operation, t *target) bool {
	return c.setup.Counts && (o.isOpen || o.truncates) && !c.cmd.hasRoom.Load() && c.isHostsFile(t)
}

func (c *command) askForRoom() error {
	if !c.question(Question{HasRoom: true}) {
		return unix.EDQUOT
	}
	c.hasRoom.Store(true)
	return nil
}

// sizes has those of the files that were written, each once, whatever names it has.
type sizes map[kernel.FileID]int64

func (s sizes) add(st *unix.Stat_t) {
	if st.Mode&unix.S_IFMT == unix.S_IFREG {
		s[kernel.StampOf(st).ID] = st.Size
	}
}

func (s sizes) sum() (bytes int64) {
	for _, size := range s {
		bytes += min(size, math.MaxInt64-bytes) // sparse files can be vast
	}
	return bytes
}

// bytesWritten needs the changing lock.
func (c *command) bytesWritten() int64 {
	found := sizes{}
	var st unix.Stat_t
	for path, before := range c.written {
		if unix.Lstat(path, &st) == nil && kernel.StampOf(&st) != before {
			found.add(&st)
		}
	}
	for id, f := range c.held {
		if _, isFound := found[id]; isFound || unix.Fstat(f.fd, &st) != nil {
			continue
		}
		if st.Nlink == 0 {
			c.release(id)
		} else if kernel.StampOf(&st) != f.before {
			found.add(&st)
		}
	}
	return found.sum()
}

// BytesWritten measures, for a budget, a command whose supervisor was killed before it could.
func (r Report) BytesWritten() int64 {
	found := sizes{}
	var st unix.Stat_t
	unwritten := map[string][]string{}
	for _, e := range r.watched {
		unwritten[e.effect.Target] = append(unwritten[e.effect.Target], e.rule)
	}
	for path, stamps := range unwritten {
		if unix.Lstat(path, &st) == nil && !slices.Contains(stamps, fmt.Sprint(kernel.StampOf(&st))) {
			found.add(&st)
		}
	}
	return found.sum()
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
// a folder does not count, nor does a file that only moves. One that another is moved onto does.
func (c *call) deletions(o operation, t *target) (n int64) {
	counts := func(path string) bool { return c.policy.isHosts(path) && !c.cmd.added[path] }
	if o.verb == fileop.Replace && t.To.Info != nil && !t.To.IsDir() &&
		counts(t.At.Path) && counts(t.To.Path) && !t.isOneFile() {
		return 1
	}
	for _, e := range t.Effects {
		if o.verb == fileop.Remove && e.Kind == capability.EffectDelete && !e.Dir && counts(e.Target) {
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
	usage := Usage{FilesDeleted: cmd.deleted, BytesWritten: cmd.bytesWritten()}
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
