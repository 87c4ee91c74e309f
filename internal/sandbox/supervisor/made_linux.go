package supervisor

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
)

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
	if c.setup.Made == "" || t.unnamed >= 0 || !c.policy.isHosts(at) {
		return
	}
	for _, file := range t.Carried {
		c.notes.Add(file.Path, file.Content)
	}
	for file, content := range t.Vetted {
		if fileop.IsEnv(file) {
			c.notes.Add(file, content)
		}
	}
	// Git and npm make thousands of folders, in which nothing need yield.
	isPlain := strings.Contains(at, "/.git/objects/") || strings.Contains(at, "/node_modules/")
	switch {
	case path.Base(at) == ".git" && t.At.Info == nil && hasOneEntry(path.Dir(at)):
		// A clone into an empty folder, as a submodule's is. It could as well have made that anew.
		c.notes.Add(path.Dir(at), nil)
		c.notes.Add(at, nil)
	case o.verb == fileop.Mkdir && !cmd.made[path.Dir(at)] && !isPlain: // one note serves for all beneath it
		c.notes.Add(at, nil)
	case isRename(o.verb) && o.verb != fileop.Exchange && t.At.IsDir() && cmd.made[at]:
		c.notes.Add(t.To.Path, nil)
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
			delete(cmd.added, e.Target)
		}
		for _, name := range slices.Collect(maps.Keys(cmd.written)) {
			switch {
			case disk.Within(t.At.Path, name):
				c.noteArrival(t.To.Path + name[len(t.At.Path):])
			case disk.Within(t.To.Path, name):
				c.noteArrival(t.At.Path + name[len(t.To.Path):])
			default:
				continue
			}
			c.noteArrival(name)
		}
	case isRename(o.verb) && t.At.Path != t.To.Path:
		for _, item := range t.Contents {
			c.noteMoved(item.Under(t.At.Path), item.Under(t.To.Path), item.Rel != "" || t.To.Info == nil)
		}
	case o.verb == fileop.HardLink:
		cmd.made[t.To.Path] = c.policy.isHosts(t.To.Path)
		cmd.added[t.To.Path] = true
		if _, isWritten := cmd.written[t.At.Path]; isWritten {
			c.noteArrival(t.To.Path)
		}
	case t.At.Info == nil:
		cmd.added[t.At.Path] = true
		if !cmd.record.hasRemoved(t.At.Path) {
			cmd.made[t.At.Path] = true
		}
	}
}

func (c *call) noteMoved(from, to string, wasFree bool) {
	cmd := c.cmd
	isOwn := cmd.made[from] || !c.policy.isHosts(from)
	if _, isWritten := cmd.written[from]; isWritten || isOwn {
		c.noteArrival(to)
	} else {
		c.unwatch(to)
	}
	cmd.added[to] = cmd.added[from] && (wasFree || cmd.added[to])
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
		c.watch(path, kernel.Stamp{})
	}
}

// forget is for a path at which nothing is any more.
func (c *command) forget(path string) {
	if c.made[path] {
		c.record.restore(path)
	}
	delete(c.made, path)
	delete(c.added, path)
	delete(c.written, path)
}
