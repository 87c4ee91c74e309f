package supervisor

import (
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// change is the way of every change: decide, approve, charge, act and record.
func (c *call) change(o operation, act func(*target) error) error {
	var charged int64
	var told []capability.Effect
	for {
		var untold, unapproved []capability.Effect
		var uncharged int64
		var needsRoom bool
		err := c.locked(o, func() error {
			t, err := c.decide(o)
			if err != nil {
				return err
			}
			defer t.close()
			if t.MakesRepository && !o.isAlone {
				o.isAlone = true
				return errAgain
			}
			if untold = c.untold(t, told); untold != nil {
				return errMustAsk
			}
			unapproved = c.unapproved(t)
			if c.setup.Counts {
				uncharged = c.deletions(o, t) - charged
			}
			needsRoom = c.needsRoom(o, t)
			if needsRoom || unapproved != nil || uncharged > 0 {
				return errMustAsk
			}
			if t.IsDraft {
				return act(t) // the change is recorded once it is settled
			}
			if err = c.refresh(t); err == nil {
				err = c.keeping(o, t, c.countingNames(o, act))
			}
			if err != nil {
				c.noteFailure(t, err)
				c.cmd.deleted -= charged
				return err
			}
			c.noteExisted(t)
			c.noteUse(t.Effects...)
			c.noteYielding(o, t)
			c.noteMade(o, t)
			return nil
		})
		if errors.Is(err, errAgain) {
			continue
		}
		if !errors.Is(err, errMustAsk) {
			return err
		}
		// The lock is not held while the host thinks, so the call is then decided anew.
		c.stepAside()
		switch {
		case untold != nil:
			told = append(told, untold...)
			err = c.tell(untold)
		case needsRoom:
			err = c.cmd.askForRoom()
		case unapproved != nil:
			err = c.approve(unapproved)
		default:
			charged += uncharged
			err = c.charge(c.cmd, uncharged)
		}
		if err != nil {
			return err
		}
	}
}

var (
	errMustAsk = errors.New("the host has to be asked")
	errAgain   = errors.New("the change has to be decided anew")
)

// locked calls f while no folder can move, whichever command would move it.
func (c *call) locked(o operation, f func() error) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	how := unix.LOCK_SH
	if isRename(o.verb) || o.isAlone {
		how = unix.LOCK_EX
	}
	if _, err := kernel.Retry(func() (int, error) { return 0, unix.Flock(c.lockFile, how) }); err != nil {
		return err
	}
	defer func() { _ = unix.Flock(c.lockFile, unix.LOCK_UN) }() // it is held, so this cannot fail
	return f()
}

func isRename(verb fileop.Verb) bool {
	return verb == fileop.Rename || verb == fileop.Replace || verb == fileop.Exchange
}

// unapproved returns the effects of t that the host has yet to agree to. Once it has
// agreed to something's being made, it is not asked about that again, nor about what is put in it.
func (c *call) unapproved(t *target) (effects []capability.Effect) {
	if len(c.setup.Asks) == 0 || isFIFO(t.At.Info) {
		return nil
	}
	for _, e := range t.Effects {
		isAsked := isChange(e.Kind) && slices.Contains(c.setup.Asks, e.Kind)
		isOwn := c.cmd.made[e.Target] || c.cmd.made[path.Dir(e.Target)]
		if isAsked && c.policy.isHosts(e.Target) && !isOwn && !c.cmd.approved[e] {
			effects = append(effects, e)
		}
	}
	return effects
}

// approve asks the host. After one no, the command gets no further question.
func (c *call) approve(effects []capability.Effect) error {
	cmd := c.cmd
	cmd.asking.Lock()
	defer cmd.asking.Unlock()
	cmd.declined = cmd.declined || !cmd.ask(Question{Approve: effects})
	if cmd.declined {
		return unix.EACCES
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	for _, e := range effects {
		cmd.approved[e] = true
	}
	return nil
}

func (c *call) mkdir(dir int, address uint64, mode uint32) error {
	return c.create(operation{verb: fileop.Mkdir}, dir, address, func(t *target) error {
		return c.withUmask(func() error { return unix.Mkdirat(t.at.Dir, t.at.Name, mode) })
	})
}

func (c *call) mknod(dir int, address uint64, mode uint32) error {
	if kind := mode & unix.S_IFMT; kind == unix.S_IFCHR || kind == unix.S_IFBLK {
		return unix.EPERM // anyone may make a whiteout, which an overlay takes for a deletion
	}
	return c.create(operation{verb: fileop.Write}, dir, address, func(t *target) error {
		return c.withUmask(func() error { return unix.Mknodat(t.at.Dir, t.at.Name, mode, 0) })
	})
}

func (c *call) symlink(targetAddress uint64, dir int, address uint64) error {
	text, err := c.string(targetAddress)
	if err == nil && text == "" {
		err = unix.ENOENT
	}
	if err != nil {
		return err
	}
	return c.create(operation{verb: fileop.Symlink, target: text}, dir, address, func(t *target) error {
		return unix.Symlinkat(text, t.at.Dir, t.at.Name)
	})
}

func (c *call) create(o operation, dir int, address uint64, act func(*target) error) (err error) {
	if o.name, err = c.name(dir, address, 0); err != nil {
		return err
	}
	o.noFollow, o.create = true, fileop.Makes
	return c.change(o, act)
}

func (c *call) unlink(dir int, address uint64, flags int) error {
	n, err := c.name(dir, address, 0)
	if err != nil {
		return err
	}
	err = c.change(operation{verb: fileop.Remove, name: n}, func(t *target) error {
		return unix.Unlinkat(t.at.Dir, t.at.Name, flags)
	})
	switch {
	case !errors.Is(err, fileop.ErrDots):
	case flags&unix.AT_REMOVEDIR == 0:
		return unix.EISDIR
	case path.Base(n.text) == "..":
		return unix.ENOTEMPTY
	}
	return err
}

func (c *call) rename(fromDir int, from uint64, toDir int, to uint64, flags int) (err error) {
	var o operation
	switch flags {
	case 0:
		o.verb = fileop.Replace
	case unix.RENAME_NOREPLACE:
		o.verb = fileop.Rename
	case unix.RENAME_EXCHANGE:
		o.verb = fileop.Exchange
	default:
		return unix.EINVAL
	}
	if o.name, err = c.name(fromDir, from, 0); err != nil {
		return err
	}
	if o.to, err = c.name(toDir, to, 0); err != nil {
		return err
	}
	return c.change(o, func(t *target) error {
		if content, isVetted := t.Vetted[t.To.Path]; isVetted && !t.At.Slash && !t.To.Slash {
			if err := install(t.to, content, t.At.Info); err != nil {
				return err
			}
			return unix.Unlinkat(t.at.Dir, t.at.Name, 0)
		}
		return unix.Renameat2(t.at.Dir, asSpelt(t.at, t.At), t.to.Dir, asSpelt(t.to, t.To), uint(flags))
	})
}

// asSpelt keeps a last slash, with which only a folder is renamed.
func asSpelt(entry disk.Entry, at disk.Place) string {
	if at.Slash {
		return entry.Name + "/"
	}
	return entry.Name
}

func (c *call) link(fromDir int, from uint64, toDir int, to uint64, flags int) (err error) {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return unix.EINVAL
	}
	o := operation{verb: fileop.HardLink, noFollow: flags&unix.AT_SYMLINK_FOLLOW == 0}
	if o.name, err = c.name(fromDir, from, flags); err != nil {
		return err
	}
	if o.to, err = c.name(toDir, to, 0); err != nil {
		return err
	}
	return c.change(o, func(t *target) error {
		t.Effects = slices.DeleteFunc(t.Effects, func(e capability.Effect) bool {
			return e.Target == t.At.Path && e.Kind == capability.EffectWrite // it was needed, and did not happen
		})
		return unix.Linkat(t.at.Dir, t.at.Name, t.to.Dir, t.to.Name, 0)
	})
}
