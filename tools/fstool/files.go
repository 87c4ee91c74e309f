package fstool

import (
	"context"
	"io/fs"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/tools"
)

// Files reads and changes files under the token that each call's context
// carries. Relative names start at the guard's workspace. It is safe for
// concurrent use.
//
// What it does not protect against:
//
//   - A grant is of paths. A hard link or a mount that already shows a denied
//     file at a granted path can be read there.
//   - Another process can change a file in the instant between the last
//     comparison of [Files.Edit] and its replacement, or add to a folder in the
//     instant before [Files.Rename] moves it. The move is then taken back.
//   - Whether a denied file exists can be learnt by trying to make a folder of
//     that name, where the rule is for files alone, as with ".env"; and that a
//     folder holds one, by trying to move or remove the folder. A denied symlink
//     that leads into a grant is followed, which shows that it is there.
//
// Only Linux is tested. On macOS and Windows each folder on a path is pinned and
// compared in turn, which holds against link swaps except in Rename; a rename
// can replace a file that another process makes at the same instant; and a
// crash during a write can leave a temporary file. A file that is replaced there
// loses its ACL and extended attributes. Where a file system ignores
// how accents are composed, a rule with accents does not stop its name being
// created in the other form. On Windows, alternate streams, device names, short
// names and names that end in a dot or space are denied.
type Files struct {
	hatch
	guard *tools.Guard
	store store
}

// A store holds the files, and follows no link. See package disk.
type store interface {
	Lstat(path string) (*disk.Info, error)
	Readlink(path string) (string, error)
	Open(path string) (disk.File, *disk.Info, error)
	List(path string) ([]*disk.Info, error)
	Put(path string, data []byte, perm fs.FileMode, old *disk.Info) (losses []string, err error)
	Mkdir(path string, perm fs.FileMode) error
	Remove(path string, isDir bool) error
	Rename(from, to string) error
}

// New returns the files that guard stands in front of.
func New(guard *tools.Guard) *Files { return &Files{guard: guard, store: disk.Host{}} }

// A call is one use of Files.
type call struct {
	*Files
	ctx    context.Context
	action tools.Action
	// needs are the effects on what the caller named. They come first in the
	// action, before those on what was found there.
	needs []need
}

type need struct {
	kind capability.Kind
	at   place
	dir  bool // the call asks for a folder, whatever is there
}

func (f *Files) call(ctx context.Context, label string) *call {
	return &call{Files: f, ctx: ctx, action: tools.Action{Label: label}}
}

// need adds an effect on a place that the caller named.
func (c *call) need(kind capability.Kind, at place, asksForDir bool) {
	// Only what is a folder, or is being made one, escapes the rules for files.
	isDir := at.info.IsDir() || at.info == nil && asksForDir && kind == capability.EffectWrite
	c.needs = append(c.needs, need{kind, at, asksForDir})
	c.add(kind, at.path, isDir)
}

func (c *call) add(kind capability.Kind, path string, isDir bool) {
	c.action.Effects = append(c.action.Effects, effect(kind, path, isDir))
}

// begin asks the guard. After it succeeds, the op must be ended.
func (c *call) begin() (allowed, error) {
	for _, n := range c.needs {
		if rule := n.at.refusal; rule != "" {
			return allowed{}, c.refuse(n.kind, n.at.path, rule)
		}
	}
	op, err := c.ask()
	return op, c.discreet(err)
}

// refuse logs and returns a denial that no grant would lift.
func (c *call) refuse(kind capability.Kind, path, rule string) error {
	denial := &capability.Denial{Name: kind.String(), Target: disk.ToToken(path), Rule: rule}
	return c.discreet(c.guard.Refuse(c.ctx, c.action, denial))
}

// mayProceed reports whether the effects so far are allowed, so that it is
// worth looking for more. If not, begin will say why.
func (c *call) mayProceed() bool {
	return c.guard.Check(c.ctx, c.action) == nil &&
		!slices.ContainsFunc(c.needs, func(n need) bool { return n.at.refusal != "" })
}

func (c *call) check(kind capability.Kind, path string, isDir bool) error {
	return c.guard.Check(c.ctx, tools.Action{Effects: []tools.Effect{effect(kind, path, isDir)}})
}

func (c *call) mayRead(path string, isDir bool) bool {
	return c.check(capability.EffectRead, path, isDir) == nil
}

func effect(kind capability.Kind, path string, isDir bool) tools.Effect {
	return tools.Effect{Effect: capability.Effect{Kind: kind, Target: disk.ToToken(path), Dir: isDir}}
}
