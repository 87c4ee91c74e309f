package fstool

import (
	"context"
	"io/fs"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/fileop/guarded"
	"github.com/writlet/writlet/tools"
)

// Files reads and changes files under the token that each call's context
// carries. Relative names start at the guard's workspace. It is safe for
// concurrent use.
//
// A link's target is decided by its path, which is then opened without following any link. So a
// granted folder that has been replaced by a link grants nothing. A write also makes absent folders
// above a granted path. Rename and RemoveAll first check all beneath a folder, up to 500,000
// entries, and a move cannot create a protected path, as by renaming a symlink to ".git". If a name
// is absent but a listable one differs only in case, accent composition or kind of space, the error
// suggests it.
//
// The budgets bytes_written and files_deleted are charged before acting, and refunded if nothing
// happened. Folders and moves do not count as deletions. The log has real paths, sizes and SHA-256
// digests, but no digest of files removed or moved with their folder, of a replaced file over
// 256 MiB, or of a stream that was not read through.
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
// compared in turn, which holds against symlink swaps except in Rename; a rename
// can replace a file that another process makes at the same instant; and a
// crash during a write can leave a temporary file. A file that is replaced there
// loses its ACL and extended attributes. Where a file system ignores
// how accents are composed, a rule with accents does not stop its name being
// created in the other form. On Windows, alternate streams, device names, short
// names and names that end in a dot or space are denied.
type Files struct {
	guard *tools.Guard
	store store
}

// A store holds the files, and follows no symlink. See package disk.
type store interface {
	disk.Tree
	ListTypes(path string) ([]*disk.Info, error)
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
	*fileop.Plan
	ctx     context.Context
	planner *fileop.Planner
	action  tools.Action
	op      *tools.Op // once it has begun
	lost    []string  // the files whose old content undo could not keep
}

// plan works out a call, which the log is to show under label.
func (f *Files) plan(ctx context.Context, label string, op fileop.Op) *call {
	planner := guarded.Planner(ctx, f.guard, f.store)
	plan := planner.Plan(op)
	action := tools.Action{Label: label, Effects: guarded.Effects(plan.Effects...)}
	return &call{Files: f, Plan: plan, ctx: ctx, planner: planner, action: action}
}

// begin asks the guard. After it succeeds, the op must be ended.
func (c *call) begin() (allowed, error) {
	if c.Refusal != nil {
		return allowed{}, c.Discreet(c.guard.Refuse(c.ctx, c.action, c.Refusal))
	}
	op, err := c.ask()
	c.op = op.Op
	return op, c.Discreet(err)
}
