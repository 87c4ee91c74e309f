package supervisor

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// open serves every call of that family.
func (c *call) open(dir int, address uint64, flags int, mode uint32) error {
	if flags&unix.O_TMPFILE == unix.O_TMPFILE {
		return unix.EOPNOTSUPP // as on many file systems, so programs fall back to a file with a name
	}
	n, err := c.name(dir, address, 0)
	if err != nil {
		return err
	}
	c.askForKeys(n, flags)
	creates := flags&unix.O_CREAT != 0
	isNew := creates && flags&unix.O_EXCL != 0
	o := operation{name: n}
	if isNew {
		o.create = fileop.OpensNew
	} else if creates {
		o.create = fileop.Opens
	}
	o.isOpen, o.truncates = true, flags&unix.O_TRUNC != 0
	o.noFollow = isNew || flags&unix.O_NOFOLLOW != 0

	if flags&(unix.O_ACCMODE|unix.O_TRUNC) == unix.O_RDONLY && !isNew {
		read := operation{verb: fileop.Read, name: n, noFollow: o.noFollow, isOpen: true}
		err := c.openToRead(read, flags)
		if disk.IsAbsent(err) && c.supply(n) {
			err = c.openToRead(read, flags)
		}
		if !creates || !disk.IsAbsent(err) {
			return err
		}
	}
	o.verb = fileop.ReadWrite
	if flags&unix.O_ACCMODE == unix.O_WRONLY {
		o.verb = fileop.Write
	}
	// A FIFO's other end may be opened by a change, so nothing waits under the lock.
	return c.await(func() (bool, error) {
		err := c.change(o, func(t *target) error { return c.openToWrite(t, flags, mode) })
		// Another command may hold a lease for a moment, or have just made the file.
		isLeased := errors.Is(err, unix.EAGAIN) && flags&unix.O_NONBLOCK == 0
		if errors.Is(err, errNoReader) || isLeased || errors.Is(err, unix.EEXIST) && !isNew {
			return false, nil
		}
		return true, err
	})
}

// quietly keeps an open from blocking, and a terminal from becoming the supervisor's.
const quietly = unix.O_NONBLOCK | unix.O_NOCTTY

func (c *call) openToRead(o operation, flags int) error {
	t, err := c.decideRead(o)
	if err != nil {
		return err
	}
	defer t.close()
	if flags&unix.O_CREAT != 0 && t.At.IsDir() {
		return unix.EISDIR
	}
	if t.Known != nil {
		c.noteUse(t.Effects...)
		return c.giveCopy(t.Known, t.At.Info, flags)
	}
	fd, st, err := c.openTarget(t, flags&^unix.O_CREAT, 0)
	if err != nil {
		c.noteFailure(t, err)
		return err
	}
	defer kernel.CloseFDs(fd)
	if st.Mode&unix.S_IFMT == unix.S_IFIFO && flags&unix.O_NONBLOCK == 0 && t.unnamed < 0 {
		if err := c.await(func() (bool, error) { return hasHadWriter(fd) }); err != nil {
			return err
		}
	}
	c.noteUse(t.Effects...)
	return c.give(fd, flags)
}

var errNoReader = errors.New("the FIFO has no reader yet")

func (c *call) openToWrite(t *target, flags int, mode uint32) error {
	if t.IsDraft {
		return c.giveDraft(t, flags, mode)
	}
	var fd int
	var st unix.Stat_t
	open := func() (err error) {
		// Nothing is truncated until the caller has room for a descriptor.
		fd, st, err = c.openTarget(t, flags&^unix.O_TRUNC, mode)
		return err
	}
	isMade := t.At.Info == nil && t.unnamed < 0
	var err error
	if isMade {
		err = c.withUmask(open)
	} else {
		err = open()
	}
	if errors.Is(err, unix.ENXIO) && isFIFO(t.At.Info) && flags&unix.O_NONBLOCK == 0 {
		return errNoReader
	}
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(fd)

	if err := c.hold(t, &st); err != nil {
		return err
	}
	if err := c.give(fd, flags); err != nil {
		if isMade && st.Size == 0 {
			_ = unix.Unlinkat(t.at.Dir, t.at.Name, 0) // the caller is told why the open failed
		}
		return err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFREG {
		t.Effects = nil // what goes through a FIFO or a terminal changes no file
		return nil
	}
	c.noteWritten(t, &st, isMade)
	if flags&unix.O_TRUNC == 0 || isMade && st.Size == 0 {
		return nil
	}
	if access := flags & unix.O_ACCMODE; access != unix.O_WRONLY && access != unix.O_RDWR {
		return unix.Truncate(kernel.FDPath(fd), 0)
	}
	return unix.Ftruncate(fd, 0)
}

// openTarget opens t for the caller, and refuses what a path alone does not show.
func (c *call) openTarget(t *target, flags int, mode uint32) (fd int, st unix.Stat_t, err error) {
	if t.At.Path == "/dev/tty" {
		return -1, st, unix.ENXIO // or it would have led to the caller's terminal
	}
	if fd, err = t.open(flags|quietly, mode); err != nil {
		return -1, st, err
	}
	err = unix.Fstat(fd, &st)
	if err == nil && t.unnamed < 0 {
		err = c.vetOpened(t.At.Path, fd, &st)
	}
	if err == nil && flags&unix.O_NONBLOCK == 0 {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags)
	}
	if err != nil {
		kernel.CloseFDs(fd)
		return -1, st, err
	}
	return fd, st, nil
}

func (c *call) vetOpened(path string, fd int, st *unix.Stat_t) error {
	switch kind := st.Mode & unix.S_IFMT; {
	case kind == unix.S_IFCHR || kind == unix.S_IFBLK:
		if !isAmongDevices(path) {
			return unix.EACCES
		}
		if path == "/dev/ptmx" || path == "/dev/pts/ptmx" {
			return c.AddTerminal(fd)
		}
	case st.Size == 0 && !disk.Within("/proc", path):
		// In another mount of /proc, "self" is the supervisor.
		var fs unix.Statfs_t
		if err := unix.Fstatfs(fd, &fs); err != nil || fs.Type == unix.PROC_SUPER_MAGIC {
			return unix.EACCES
		}
	}
	return nil
}

func isFIFO(info *disk.Info) bool { return info != nil && info.Mode()&os.ModeNamedPipe != 0 }

// hasHadWriter reports whether the open of a FIFO for reading would have returned by now.
func hasHadWriter(fd int) (bool, error) {
	ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	if n, _ := unix.Poll(ready, 0); n > 0 { // if it was interrupted, the next look will do
		return true, nil
	}
	// Of an empty FIFO, tee takes nothing, and says whether it would have to wait.
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return false, err
	}
	defer kernel.CloseFDs(ends[:]...)
	n, err := unix.Tee(fd, ends[1], 1, unix.SPLICE_F_NONBLOCK)
	return n > 0 || errors.Is(err, unix.EAGAIN), nil
}
