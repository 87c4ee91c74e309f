package supervisor

import (
	"errors"
	"io"
	"os"
	"path"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/undo"
	"golang.org/x/sys/unix"
)

// This file has the opens and changes whose decision rests on content. A command never holds
// such a file itself, since its content could then change after the decision.

// hiddenLine is what a denied file of secrets seems to hold, so that its loaders go on.
const hiddenLine = "# Writlet hides this file from commands.\n"

// inMemory returns a file in memory with some content, opened with flags.
func inMemory(content []byte, mode uint32, flags int) (int, error) {
	fd, err := unix.MemfdCreate("writlet", unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	f := os.NewFile(uintptr(fd), "")
	defer func() { _ = f.Close() }() // it is in memory
	if _, err := f.Write(content); err != nil {
		return -1, err
	}
	opened, err := unix.Open(kernel.FDPath(fd), flags&(unix.O_ACCMODE|unix.O_APPEND)|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.Fchmod(fd, mode) // it is the supervisor's own
	}
	return opened, err
}

// giveCopy answers a reading open with content, in place of the file.
func (c *call) giveCopy(content []byte, info *disk.Info, flags int) error {
	fd, err := inMemory(content, uint32(info.Mode().Perm()), unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(fd)
	modified := unix.NsecToTimeval(info.ModTime().UnixNano())
	_ = unix.Futimes(fd, []unix.Timeval{modified, modified}) // it is the supervisor's own
	return c.give(fd, flags)
}

// hasStandIn reports whether a refused read is of a file that is to seem hidden instead.
func (c *call) hasStandIn(plan *fileop.Plan) bool {
	e := plan.Effects[0]
	e.Facts = capability.FactKnown
	if !plan.At.IsFile() || plan.At.Slash || plan.Refusal != nil || c.check(e) != nil {
		return false
	}
	// Git would commit the line in place of the content.
	name, err := os.ReadFile(c.proc() + "/comm")
	return err == nil && string(name) != "git\n"
}

// A draft is what a command writes in place of a file of git's, or of secrets. It is decided on once closed.
type draft struct {
	path string
	file *os.File
}

// maxDrafts bounds the descriptors that a command can make its supervisor hold.
const maxDrafts = 64

// giveDraft answers an open for writing with a draft of t.
func (c *call) giveDraft(t *target, flags int, mode uint32) error {
	if len(c.cmd.drafts) == maxDrafts {
		return unix.ENFILE
	}
	var content []byte
	if t.At.Info == nil {
		mask, err := c.field("Umask", 8)
		if err != nil {
			return err
		}
		mode &^= uint32(mask)
	} else if mode = uint32(t.At.Info.Mode().Perm()); flags&unix.O_TRUNC == 0 {
		content = t.Known
	}
	if t.At.Info == nil && fileop.IsEnv(t.At.Path) {
		// A shell may look for it with no call that is trapped.
		if err := c.makeEmpty(t, mode); err != nil {
			return err
		}
	}
	theirs, err := inMemory(content, 0o600, flags)
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(theirs)
	ours, err := os.Open(kernel.FDPath(theirs))
	if err != nil {
		return err
	}
	// The lock lasts until the command has closed its last copy.
	if err = errors.Join(unix.Fchmod(theirs, mode&0o777), unix.Flock(theirs, unix.LOCK_EX)); err == nil {
		err = c.give(theirs, flags)
	}
	if err != nil {
		return errors.Join(err, ours.Close())
	}
	c.cmd.drafts = append(c.cmd.drafts, draft{t.At.Path, ours})
	c.cmd.draftCount.Add(1)
	return nil
}

func (c *call) makeEmpty(t *target, mode uint32) error {
	o := operation{verb: fileop.Write}
	err := c.keeping(o, t, func(t *target) error {
		return unix.Mknodat(t.at.Dir, t.at.Name, unix.S_IFREG|mode&0o777, 0)
	})
	if err == nil {
		c.notes.Add(t.At.Path, nil)
		c.noteUse(t.Effects...)
		c.noteMade(o, t)
	}
	return err
}

// settleDrafts installs or refuses the drafts that have been closed. The supervisor does not
// see a close, so it looks before each call, and when the command has ended.
func (c *call) settleDrafts() {
	cmd := c.cmd
	if cmd.draftCount.Load() == 0 {
		return
	}
	cmd.settling.Lock()
	defer cmd.settling.Unlock()
	var closed []draft
	c.changing.Lock()
	cmd.drafts = slices.DeleteFunc(cmd.drafts, func(d draft) bool {
		isClosed := unix.Flock(int(d.file.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil
		if isClosed {
			closed = append(closed, d)
		}
		return isClosed
	})
	c.changing.Unlock()
	for _, d := range closed {
		_ = c.settle(d) // the call that wrote it is over; a refusal is in the record
		_ = d.file.Close()
		cmd.draftCount.Add(-1)
	}
}

func (c *call) settle(d draft) error {
	info, err := d.file.Stat()
	if err != nil {
		return err
	}
	content, err := io.ReadAll(io.LimitReader(d.file, fileop.MaxVetted))
	if err != nil {
		return err
	}
	o := operation{verb: fileop.Write, name: name{unix.AT_FDCWD, d.path}, noFollow: true}
	o.create, o.content = fileop.Opens, &content
	return c.change(o, func(t *target) error { return install(t.at, content, info) })
}

// refresh gives each vetted file, but for the operation's own, a new inode.
func (c *call) refresh(t *target) error {
	for vetted, content := range t.Vetted {
		if vetted == t.At.Path || vetted == t.To.Path {
			continue
		}
		var tree disk.Pinned
		info, err := tree.Lstat(vetted)
		at := tree.Take()
		if err == nil {
			change := undo.Change{Op: undo.Replace, At: undo.Name{Path: vetted, Entry: at}}
			err = c.cmd.undo.Record(func() error { return install(at, content, info) }, change)
		}
		if at.Close(); err != nil {
			return err
		}
	}
	return nil
}

// install puts content at an entry in one step, in a new inode with the mode and time of like.
func install(at disk.Entry, content []byte, like os.FileInfo) error {
	temporary := disk.TemporaryName()
	fd, err := unix.Openat(at.Dir, temporary, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), path.Base(at.Name))
	_, err = f.Write(content)
	modified := unix.NsecToTimeval(like.ModTime().UnixNano())
	err = errors.Join(err, f.Chmod(like.Mode().Perm()), unix.Futimes(fd, []unix.Timeval{modified, modified}), f.Close())
	if err == nil {
		err = unix.Renameat(at.Dir, temporary, at.Dir, at.Name)
	}
	if err != nil {
		_ = unix.Unlinkat(at.Dir, temporary, 0) // the first error is the one to tell
	}
	return err
}
