// Package fileop goes from an operation on a name to its effects and its decision.
// The file tools, Check, the toolset and a stage all ask it, so they cannot disagree.
//
//   - It only looks. The caller acts, on the plan's places and following no symlink.
//   - It knows no token, guard or log: a [Planner] is told how to decide.
//   - An error that is not a denial matches the errno that the kernel would give.
//
// To answer without acting:
//
//	_, err := planner.Decide(fileop.Op{Verb: fileop.Remove, Name: "build", All: true})
package fileop

import (
	"errors"
	"sync"
	"syscall"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/git"
)

// A Verb is what an [Op] does.
type Verb int

// The verbs, each with the grants that it needs.
const (
	// Read opens a file for reading, or describes whatever is there: read.
	Read Verb = iota
	// List reads a folder: read.
	List
	// Write makes a file, or changes or truncates one: write.
	Write
	// ReadWrite is Write that can also see the content: write and read.
	ReadWrite
	// SetMeta changes a mode, an owner, a time or an attribute: write.
	SetMeta
	// Mkdir makes a folder: write.
	Mkdir
	// Symlink makes a symlink at Name: write, where it redirects no protected path.
	Symlink
	// Remove takes a name out of its folder: delete.
	Remove
	// Rename moves Name to To, where nothing may be: read and delete for all that
	// moves, and write for it all under its new name.
	Rename
	// Replace is Rename that takes the place of what is at To, as a Write would.
	Replace
	// Exchange renames each of Name and To as the other.
	Exchange
	// HardLink gives the file at Name the further name To: write there, and both
	// read and write for Name, since the new name would allow them.
	HardLink
)

// An Op is an operation on a name.
type Op struct {
	Verb     Verb
	Name, To string
	// Dir and ToDir are the real folders where relative names start, if not the workspace.
	Dir, ToDir string
	// NoFollow means a symlink at the end of Name itself. Verbs that add, remove or
	// move a name always mean that.
	NoFollow bool
	// All has Write and Mkdir make the folders above, and Remove take all beneath.
	All bool

	// Target is the text of a Symlink, if that is known.
	Target string
	// Create matters only to the errors of DecidePinned.
	Create Creation
	// CanInstall says that the caller heeds [Plan.Vetted], and CanDraft [Plan.IsDraft].
	CanInstall, CanDraft bool
	// Content, unless nil, is all that a Write will leave in the file.
	Content *[]byte
}

// A Creation says how a system call treats a Name at which nothing is.
type Creation int

// The ways. The zero Creation needs something to be there.
const (
	Opens    Creation = iota + 1 // as open with O_CREAT
	OpensNew                     // with O_EXCL too
	Makes                        // as mkdir, mknod, symlink and bind
)

// follows reports whether op means the target of a symlink at the end of its Name.
func (op Op) follows() bool {
	switch op.Verb {
	case Mkdir:
		return op.All
	case Symlink, Remove, Rename, Replace, Exchange:
		return false
	}
	if endsInSlash(op.Name) {
		return op.Create == 0
	}
	return !op.NoFollow
}

// A Planner holds what decisions rest on. It is safe for concurrent use if its
// functions are, and must not be copied.
type Planner struct {
	// Workspace is a real folder.
	Workspace string
	Tree      disk.Tree
	// Substitute may be nil. See [disk.Walker].
	Substitute func(path string) (target string, ok bool)
	// IsPrivate may be nil. It reports whether a path is in a sandbox's own folders, where
	// no name is reserved and nothing is protected.
	IsPrivate func(path string) bool
	// Check returns nil if all of the effects are allowed, and otherwise the first denial.
	Check func(effects ...capability.Effect) error
	// Writable returns the paths for which Check allows a write. Its roots say which
	// folders may be made on the way, and its exceptions where no symlink may go.
	Writable func() (capability.PathSet, error)

	// Complete may be nil. It adds to the hint of an operation's denial.
	Complete func(*capability.Denial)

	// Finder may be nil, and then no protection yields.
	Finder *Finder

	findWays sync.Once
	ways     []way
	waysErr  error
}

// Decide plans op, and returns nil if the caller may go on to do it. Otherwise the
// error is the denial, or else why op cannot be done, unless that is only absence.
func (p *Planner) Decide(op Op) (*Plan, error) {
	plan := p.Plan(op)
	return plan, p.completed(plan.decide())
}

func (p *Planner) completed(err error) error {
	if d, ok := errors.AsType[*capability.Denial](err); ok && p.Complete != nil {
		p.Complete(d)
	}
	return err
}

// Plan returns where op leads and its effects. It is for a caller that has them decided
// as part of something more, such as an approval.
func (p *Planner) Plan(op Op) *Plan { return p.plan(op, p.Tree, p.Tree) }

// plan walks op's Name through one tree, and its To through another.
func (p *Planner) plan(op Op, tree, toTree disk.Tree) *Plan {
	plan := &Plan{planner: p, op: op}
	plan.At, plan.refusal = p.locate(tree, op.Dir, op.Name, op.follows())
	at := &plan.At
	plan.atErr = at.Err
	if op.Verb == Rename || op.Verb == Replace || op.Verb == Exchange || op.Verb == HardLink {
		plan.To, plan.toRefusal = p.locate(toTree, op.ToDir, op.To, false)
		plan.toErr = plan.To.Err
	}
	switch op.Verb {
	case Read, List:
		plan.need(read, at, op.Verb == List)
	case Write, ReadWrite, SetMeta:
		plan.need(write, at, false)
		if op.Verb == ReadWrite {
			plan.need(read, at, false)
		}
		// A decision about a folder would not hold for a file that took its place.
		if op.Verb != SetMeta && (at.Slash || at.IsDir()) {
			at.Err = syscall.EISDIR
		}
		plan.needParents(op.All)
	case Mkdir:
		plan.need(write, at, true)
		plan.needParents(op.All)
	case Symlink:
		plan.need(write, at, false)
		if !isInGit(at.Path) || !git.IsSymlinkProbe(at.Path, op.Target) {
			plan.refuseRedirect(at.Path)
		}
	case Remove:
		plan.need(remove, at, false)
		plan.Contents = plan.survey(at, op.Name, op.All)
		plan.needBeneath(remove, at.Path, plan.Contents)
		plan.refuseUnseen(at.Path, plan.Contents)
	case Rename, Replace, Exchange:
		plan.needMove(op)
	case HardLink:
		plan.need(read, at, false)
		plan.need(write, at, false)
		plan.need(write, &plan.To, false)
		if at.Info.IsSymlink() {
			plan.refuseRedirect(plan.To.Path)
		}
	default:
		plan.refuse(write, at.Path, "it is not a known operation")
	}
	return plan
}

// A Kind is a type of file.
type Kind string

// The kinds of file.
const (
	Absent      Kind = ""
	File        Kind = "file"
	Folder      Kind = "folder"
	SymlinkFile Kind = "symlink"
	Special     Kind = "special"
)

// Removes reports whether going from one kind to another counts as a deletion.
// Replacing a file does not, since a write could lose as much.
func Removes(before, after Kind) bool {
	return before != Absent && (after == Absent || (before == Folder) != (after == Folder))
}

// DecideChange is [Planner.Decide] for a change that is known only by its result, as a
// staged command's is: the real path, which was of one kind, is to be of another.
func (p *Planner) DecideChange(path string, before, after Kind) (*Plan, error) {
	plan := &Plan{planner: p, op: Op{Verb: Write}, At: disk.Place{Path: path}}
	// A deletion reveals nothing, so it may take a reserved name, as a Remove of all does.
	if Removes(before, after) {
		plan.add(remove, path, before == Folder)
	}
	switch {
	case after == Absent:
	case before == Absent && after == Folder:
		plan.needFolders([]string{path})
	default:
		plan.add(write, path, after == Folder)
	}
	if after == SymlinkFile {
		plan.refuseRedirect(path)
	}
	if rule := p.reserved(path); rule != "" && after != Absent {
		plan.refuse(write, path, rule)
	}
	return plan, plan.decide()
}
