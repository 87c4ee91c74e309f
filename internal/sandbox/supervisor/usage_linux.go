package supervisor

import (
	"path"
	"strings"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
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

// noteExisted records the files that are changed for the first time, and were not made.
func (c *call) noteExisted(t *target) {
	for _, at := range []*disk.Place{&t.At, &t.To} {
		if at.IsFile() && len(t.Effects) > 0 && c.policy.isHosts(at.Path) && !c.cmd.record.hasChanged(at.Path) {
			c.cmd.record.add(event{outcome: existed,
				effect: capability.Effect{Kind: capability.EffectWrite, Target: at.Path}})
		}
	}
}

// noteYielding remembers what makes protections yield, after a change that has succeeded.
func (c *call) noteYielding(o operation, t *target) {
	cmd, at := c.cmd, t.At.Path
	switch {
	case c.setup.Made == "" || t.unnamed >= 0 || !c.policy.isHosts(at):
	case path.Base(at) == ".git" && t.At.Info == nil && hasOneEntry(path.Dir(at)):
		// A clone into an empty folder, as a submodule's is. It could as well have made that anew.
		c.notes.Add(path.Dir(at))
		c.notes.Add(at)
	case o.verb == fileop.Mkdir:
		// One note serves for all beneath it. Git makes hundreds of folders for its objects.
		if !cmd.made[path.Dir(at)] && !strings.Contains(at, "/.git/objects/") &&
			!strings.Contains(at, "/node_modules/") {
			c.notes.Add(at)
		}
	case o.verb == fileop.Remove:
		delete(cmd.secrets, at)
	case isRename(o.verb) && t.At.IsDir() && o.verb != fileop.Exchange && cmd.made[at]:
		c.notes.Add(t.To.Path)
	case isRename(o.verb) && path.Base(t.To.Path) == "index":
		for secret, isUnindexed := range cmd.secrets {
			if isUnindexed {
				cmd.finder.Forget(secret)
				cmd.secrets[secret] = false
			}
		}
	case o.isOpen && t.At.Info == nil && len(t.Effects) > 0 && t.Effects[0].Facts&capability.FactKnown != 0:
		cmd.secrets[at] = true
	}
}

func hasOneEntry(dir string) bool {
	entries, _ := disk.Host{}.ListTypes(dir) // what cannot be listed may hold anything
	return len(entries) == 1
}

// noteMade follows what is the command's own through a change that has succeeded.
func (c *call) noteMade(o operation, t *target) {
	cmd := c.cmd
	switch {
	case t.unnamed >= 0 || !c.policy.isHosts(t.At.Path):
	case o.verb == fileop.Remove:
		cmd.forget(t.At.Path)
	case o.verb == fileop.Exchange:
		// Each name now has what may not be the command's to remove.
		for _, e := range t.Effects {
			delete(cmd.made, e.Target)
			if _, was := cmd.written[e.Target]; was {
				c.noteArrival(t.At.Path)
				c.noteArrival(t.To.Path)
			}
		}
	case isRename(o.verb) && t.At.Path != t.To.Path:
		for _, item := range t.Contents {
			c.noteMoved(item.Under(t.At.Path), item.Under(t.To.Path), item.Rel != "" || t.To.Info == nil)
		}
	case o.verb == fileop.HardLink:
		cmd.made[t.To.Path] = c.policy.isHosts(t.To.Path)
	case t.At.Info == nil && c.policy.isHosts(t.At.Path) && !cmd.record.hasRemoved(t.At.Path):
		cmd.made[t.At.Path] = true
	}
}

func (c *call) noteMoved(from, to string, wasFree bool) {
	cmd := c.cmd
	isOwn := cmd.made[from] || !c.policy.isHosts(from)
	if _, isWritten := cmd.written[from]; isWritten || isOwn {
		c.noteArrival(to)
	}
	if isOwn && c.policy.isHosts(to) && (cmd.made[to] || wasFree && !cmd.record.hasRemoved(to)) {
		cmd.made[to] = true
	} else {
		delete(cmd.made, to)
	}
	cmd.forget(from)
}

// noteArrival counts what is now at path as written.
func (c *call) noteArrival(path string) {
	if c.policy.isHosts(path) {
		c.cmd.written[path] = kernel.Stamp{}
	}
}

// forget is for a path at which nothing is any more.
func (c *command) forget(path string) {
	if c.made[path] {
		c.record.restore(path)
	}
	delete(c.made, path)
	delete(c.written, path)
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
			_ = s.charge(cmd, 0) // if it is over, the host stops it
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
