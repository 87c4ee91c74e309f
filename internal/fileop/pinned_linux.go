package fileop

import (
	"syscall"

	"github.com/writlet/writlet/internal/disk"
)

// DecidePinned is [Planner.Decide] for a caller that makes the system call itself, on
// the host's files. It also returns each name in its open folder, which is where the
// plan's Info came from. Unless there is an error, the caller must close both.
//
// It fails wherever the kernel would have on the way, as for "absent/../file".
func (p *Planner) DecidePinned(op Op) (plan *Plan, at, to disk.Entry, err error) {
	var atTree, toTree disk.Pinned
	plan = p.plan(op, &atTree, &toTree)
	at, to = atTree.Take(), toTree.Take()
	err = plan.decide()
	if err == nil {
		err = obstacle(plan.At, at)
	}
	if err == nil && op.To != "" {
		err = obstacle(plan.To, to)
	}
	// Only a folder can be given a name that ends in a slash.
	if err == nil && (plan.To.Slash && !plan.At.IsDir() || plan.At.Slash && op.Verb == Symlink) {
		err = syscall.ENOTDIR
	}
	if err != nil {
		at.Close()
		to.Close()
		return plan, disk.Entry{Dir: -1}, disk.Entry{Dir: -1}, err
	}
	return plan, at, to, nil
}

// obstacle returns the error with which the kernel would not have reached a place.
func obstacle(at disk.Place, entry disk.Entry) error {
	switch {
	case at.Skipped != nil:
		return at.Skipped
	case entry.Dir < 0:
		return at.Err
	case at.Slash && at.Info != nil && !at.IsDir():
		return syscall.ENOTDIR
	}
	return nil
}
