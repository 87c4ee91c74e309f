package supervisor

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// An operation is a call on files, with its arguments copied.
type operation struct {
	verb      fileop.Verb
	name, to  name
	target    string // a new symlink's
	noFollow  bool
	create    fileop.Creation
	truncates bool
	// isAlone says that the decision rests on more than its own names, so that no other
	// command may change anything meanwhile.
	isAlone bool
	// isOpen says that the call returns a descriptor, and isConnect that its name is a socket's.
	isOpen, isConnect bool
	// content, unless nil, is that of a draft. The call that wrote it is over.
	content *[]byte
}

func (o operation) hasTwoNames() bool { return o.to != (name{}) }

// A target is an operation that is allowed, with the folders of its names held open.
type target struct {
	*fileop.Plan
	at, to disk.Entry
	// unnamed, unless -1, is the file itself, where no path leads to it.
	unnamed int
	// former are the effects on an unnamed file by its last name. They are in no record.
	former []capability.Effect
}

var noEntry = disk.Entry{Dir: -1}

func (t *target) close() {
	t.at.Close()
	t.to.Close()
	kernel.CloseFDs(t.unnamed)
}

// open opens the file that was decided on, or whatever has since been given its name.
func (t *target) open(flags int, mode uint32) (int, error) {
	return kernel.Retry(func() (int, error) {
		if t.unnamed >= 0 {
			return unix.Open(kernel.FDPath(t.unnamed), flags&^unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
		}
		return unix.Openat(t.at.Dir, t.at.Name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
	})
}

// decide returns the target of an operation, which the caller must close, or else the
// errno for the command. A refusal is recorded.
func (c *call) decide(o operation) (*target, error) {
	op := fileop.Op{Verb: o.verb, NoFollow: o.noFollow, Create: o.create, Target: o.target}
	op.CanInstall, op.CanDraft, op.Content = true, o.isOpen, o.content
	var err error
	if op.Dir, op.Name, err = c.start(o.name); err != nil {
		return nil, err
	}
	if o.name.text == "" {
		op.NoFollow = !strings.HasPrefix(op.Name, c.proc()+"/")
	}
	if o.hasTwoNames() {
		if op.ToDir, op.To, err = c.start(o.to); err != nil {
			return nil, err
		}
	}

	t := &target{unnamed: -1}
	c.isConnect = o.isConnect
	t.Plan, t.at, t.to, err = c.planner.DecidePinned(op)
	if o.isConnect {
		t.Effects[0].Kind = capability.EffectSocket // for the record
	}
	if link, ok := linkToUnnamed(t.At); ok && !o.hasTwoNames() {
		err = c.decideUnnamed(t, link)
	} else if errors.Is(err, unix.ENOENT) {
		c.noteAbsent(t.Plan)
	} else if o.hasTwoNames() && (err == nil || errors.Is(err, capability.ErrDenied)) && c.straddles(t.Plan) {
		err = unix.EXDEV
	}
	if err == nil && o.content == nil {
		err = c.stillWaits()
	}
	if err == nil && o.verb == fileop.Read { // a change tells once it has let go of its lock
		err = c.tell(c.untold(t, nil))
	}
	if err == nil {
		return t, nil
	}
	t.close()
	if denial, ok := errors.AsType[*capability.Denial](err); ok {
		err = c.refuse(o, t.Plan, denial)
		if o.isOpen && o.verb == fileop.Read && c.hasStandIn(t.Plan) {
			return &target{Plan: &fileop.Plan{At: t.At, Known: []byte(hiddenLine)},
				at: noEntry, to: noEntry, unnamed: -1}, nil
		}
	}
	return nil, err
}

// straddles reports whether just one of two names is private. A change by way of that would be in no record.
func (c *call) straddles(plan *fileop.Plan) bool {
	return c.policy.areaOf(plan.At.Path).IsOwn != c.policy.areaOf(plan.To.Path).IsOwn
}

// noteAbsent records a look for something that the host may have, and the sandbox not.
func (c *call) noteAbsent(plan *fileop.Plan) {
	e := plan.Effects[0]
	if plan.At.Info == nil &&
		(c.policy.isOutside(e) && c.policy.isHosts(e.Target) || c.policy.areaOf(e.Target).Shadows) {
		c.cmd.record.add(event{outcome: missed, effect: e})
	}
}

// refuse records a denial, and returns its errno.
func (c *call) refuse(o operation, plan *fileop.Plan, denial *capability.Denial) error {
	e := plan.Effects[0]
	isIt := func(e capability.Effect) bool { return e.Target == denial.Target && e.Kind.String() == denial.Name }
	if i := slices.IndexFunc(plan.Effects, isIt); i >= 0 {
		e = plan.Effects[i]
	}
	if isChange(e.Kind) || !c.policy.isOutside(e) {
		if c.policy.isHosts(e.Target) {
			c.cmd.record.add(event{outcome: refused, effect: e, rule: denial.Rule})
		}
		return unix.EACCES
	}
	c.cmd.record.add(event{outcome: missed, effect: e})
	// A program goes on without settings that are absent, as they are in a new root, and stops
	// at those that it may not read. But it may delete a project's symlink that leads nowhere.
	isGranted := func(symlink disk.Symlink) bool { return c.policy.granted.Contains(symlink.Path, false) }
	if c.setup.Shared != nil && o.isOpen && !e.Dir && !slices.ContainsFunc(plan.At.Symlinks, isGranted) {
		return unix.ENOENT
	}
	return unix.EACCES
}

const deletedSuffix = " (deleted)"

// isUnnamed reports whether what /proc says of an open file is no path to it.
func isUnnamed(text string) bool {
	return !strings.HasPrefix(text, "/") || strings.HasSuffix(text, deletedSuffix)
}

// linkToUnnamed returns the symlink of a process by which a walk ended at a pipe, a
// deleted file or the like. /dev/stdin often does.
func linkToUnnamed(at disk.Place) (string, bool) {
	for _, symlink := range at.Symlinks {
		if _, ok := processIn(symlink.Path); ok && symlink.Rest == "" && isUnnamed(symlink.Target) {
			return symlink.Path, true
		}
	}
	return "", false
}

// decideUnnamed decides on a deleted file as if it had its last name. A command can hold
// a denied file by O_PATH, and wait for the user's editor to replace it.
func (c *call) decideUnnamed(t *target, link string) (err error) {
	if t.unnamed, err = unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	text, err := os.Readlink(kernel.FDPath(t.unnamed))
	if err != nil {
		return err
	}
	t.Refusal, t.Known, t.Vetted, t.IsDraft = nil, nil, nil, false // those were of another file
	if !strings.HasPrefix(text, "/") || strings.HasPrefix(text, "/memfd:") {
		t.Effects = nil // it is in no file system
		return nil
	}
	for _, path := range []string{text, strings.TrimSuffix(text, deletedSuffix)} {
		for i := range t.Effects {
			t.Effects[i] = capability.Effect{Kind: t.Effects[i].Kind, Target: path}
		}
		if err := c.planner.Check(t.Effects...); err != nil {
			return err
		}
	}
	t.former, t.Effects = t.Effects, nil
	return nil
}

// noteUse records the effects of an operation that succeeded.
func (c *call) noteUse(effects ...capability.Effect) {
	for _, e := range effects {
		isToolchain := !isChange(e.Kind) && !c.policy.granted.Contains(e.Target, e.Dir)
		if c.policy.isHosts(e.Target) && (c.setup.Trace || !isToolchain && e.Kind != capability.EffectExec) {
			c.cmd.record.add(event{effect: e})
		}
	}
}

// noteFailure records what the sandbox's own folders, rather than the rules, kept from the command.
func (c *call) noteFailure(t *target, err error) {
	switch {
	case len(t.Effects) == 0:
	case errors.Is(err, unix.EROFS):
		c.cmd.record.add(event{outcome: refused, effect: t.Effects[len(t.Effects)-1]})
	case errors.Is(err, unix.ENOENT):
		c.noteAbsent(t.Plan)
	}
}
