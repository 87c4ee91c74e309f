package fileop

import (
	"cmp"
	"errors"
	"syscall"

	"github.com/writlet/writlet/internal/disk"
)

// DecidePinned is [Planner.Decide] for a caller that makes the system call itself, on
// the host's files. It also returns each name in its open folder, which is where the
// plan's Info came from. Unless there is an error, the caller must close both.
//
// Where the kernel would fail on the names alone, the error is the kernel's, whatever is
// allowed. Programs count on that, as "mkdir -p" does for the folders above a grant. But
// it is left to a rename itself to refuse a last slash.
func (p *Planner) DecidePinned(op Op) (plan *Plan, at, to disk.Entry, err error) {
	var atTree, toTree disk.Pinned
	plan = p.plan(op, &atTree, &toTree)
	at, to = atTree.Take(), toTree.Take()
	first := lookup{&plan.At, plan.atErr, at.Dir >= 0, isDots(op.Name)}
	second := lookup{&plan.To, plan.toErr, to.Dir >= 0, isDots(op.To)}
	// What may not be looked at is a matter for the decision.
	if err = kernelError(op, first, second); err == nil || errors.Is(err, syscall.EACCES) {
		err = cmp.Or(plan.decide(), err)
	}
	if err != nil {
		at.Close()
		to.Close()
		return plan, disk.Entry{Dir: -1}, disk.Entry{Dir: -1}, err
	}
	return plan, at, to, nil
}

// kernelError makes Linux's checks of an operation's names, in Linux's order.
func kernelError(op Op, a, b lookup) error {
	switch {
	case op.Verb == Rename || op.Verb == Replace || op.Verb == Exchange:
		return cmp.Or(a.way(), b.way(), when(a.isDots, syscall.EBUSY),
			when(b.isDots && op.Verb == Rename, syscall.EEXIST), when(b.isDots, syscall.EBUSY),
			a.err, b.obstacle(), when(op.Verb == Rename && b.Info != nil, syscall.EEXIST),
			when(op.Verb == Exchange && b.Info == nil, syscall.ENOENT))
	case op.Verb == HardLink:
		return cmp.Or(a.found(), b.free(false))
	case op.Verb == Remove:
		return cmp.Or(a.way(), when(a.isDots, ErrDots), a.found())
	case op.Create == Opens || op.Create == OpensNew:
		return cmp.Or(a.way(), when(a.Slash && !a.isDots, syscall.EISDIR), a.obstacle(),
			when(op.Create == OpensNew && a.Info != nil, syscall.EEXIST))
	case op.Create == Makes:
		return a.free(op.Verb == Mkdir)
	}
	return a.found()
}

func when(applies bool, err error) error {
	if applies {
		return err
	}
	return nil
}

// A lookup is a name as the walk left it.
type lookup struct {
	*disk.Place
	err               error // the walk's own, which a plan may have replaced
	hasFolder, isDots bool
}

// way returns why the folder of the last name is out of reach.
func (l lookup) way() error {
	return cmp.Or(l.Skipped, when(!l.hasFolder || errors.Is(l.err, syscall.ELOOP), l.err))
}

// obstacle returns why the last name cannot be looked up, unless it is absent.
func (l lookup) obstacle() error { return when(!disk.IsAbsent(l.err), l.err) }

// found returns nil if the name leads to something.
func (l lookup) found() error {
	return cmp.Or(l.way(), l.err, when(l.Slash && !l.IsDir(), syscall.ENOTDIR))
}

// free returns nil if the name can be given to something new.
func (l lookup) free(isDir bool) error {
	return cmp.Or(l.way(), l.obstacle(), when(l.Info != nil, syscall.EEXIST), when(l.Slash && !isDir, syscall.ENOENT))
}
