package supervisor

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// int returns an argument of type int, of which the kernel heeds only the low half.
func (c *call) int(i int) int { return int(int32(c.args[i])) }

// read copies from the caller's memory.
func (c *call) read(address uint64, into []byte) error {
	if len(into) == 0 {
		return nil
	}
	local := []unix.Iovec{{Base: &into[0]}}
	local[0].SetLen(len(into))
	n, err := unix.ProcessVMReadv(int(c.tid), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}, 0)
	if err == nil && n < len(into) {
		return unix.EFAULT
	}
	return err
}

// string copies a path or other text from the caller's memory.
func (c *call) string(address uint64) (string, error) {
	return readString(c.read, address, c.text[:])
}

// readString reads in pieces that never cross the end of a page, after which may come nothing.
func readString(read func(address uint64, into []byte) error, address uint64, buffer []byte) (string, error) {
	const piece = 512
	for n := 0; n < len(buffer); {
		at := address + uint64(n)
		next := buffer[n:min(n+int(piece-at%piece), len(buffer))]
		if err := read(at, next); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(next, 0); end >= 0 {
			return string(buffer[:n+end]), nil
		}
		n += len(next)
	}
	return "", unix.ENAMETOOLONG
}

// A name is a file as a call gives it: a path from a folder, or with no text the
// descriptor itself.
type name struct {
	dir  int
	text string
}

// name copies a path. An empty one is an error, unless atFlags has AT_EMPTY_PATH.
func (c *call) name(dir int, address uint64, atFlags int) (name, error) {
	text, err := c.string(address)
	if err == nil && text == "" && atFlags&unix.AT_EMPTY_PATH == 0 {
		text = nothing + "/0" // so that it fails in its turn
	}
	return name{dir, text}, err
}

func (c *call) proc() string { return "/proc/" + strconv.Itoa(int(c.tid)) }

// descriptorLink returns the path in /proc of a descriptor of the caller's.
func (c *call) descriptorLink(fd int) string {
	if fd == unix.AT_FDCWD {
		return c.proc() + "/cwd"
	}
	return c.proc() + "/fd/" + strconv.Itoa(fd)
}

// describe returns what /proc says that a descriptor of the caller's is open on.
func (c *call) describe(fd int) (string, error) {
	n, err := unix.Readlink(c.descriptorLink(fd), c.text[:])
	if errors.Is(err, unix.ENOENT) {
		return "", unix.EBADF
	}
	if err != nil {
		return "", err
	}
	return string(c.text[:n]), nil
}

// start returns the real folder where n starts, and the way from there.
func (c *call) start(n name) (dir, way string, err error) {
	if strings.HasPrefix(n.text, "/") {
		return "/", n.text, nil
	}
	at, err := c.describe(n.dir)
	switch {
	case err != nil:
		return "", "", err
	case n.text == "" && isUnnamed(at):
		return "/", c.descriptorLink(n.dir), nil
	case n.text == "":
		return "/", at, nil
	case !strings.HasPrefix(at, "/"):
		return "", "", unix.ENOTDIR
	case isUnnamed(at):
		var st unix.Stat_t
		if unix.Stat(c.descriptorLink(n.dir), &st) == nil && st.Mode&unix.S_IFMT != unix.S_IFDIR {
			return "/", os.DevNull + "/0", nil // which is no folder either
		}
	}
	return at, n.text, nil
}

// field returns a number from the caller's status in /proc.
func (c *call) field(name string, base int) (uint64, error) {
	if c.status == nil {
		fd, err := unix.Open(c.proc()+"/status", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return 0, err
		}
		n, err := unix.Read(fd, c.text[:])
		kernel.CloseFDs(fd)
		if err != nil {
			return 0, err
		}
		c.status = bytes.Clone(c.text[:n])
	}
	// The first line has the caller's own name, with any line end in it escaped.
	_, rest, _ := bytes.Cut(c.status, []byte("\n"+name+":\t"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return strconv.ParseUint(string(value), base, 64)
}

// withUmask calls f under the caller's umask, so that the kernel applies it as it would
// have: not at all under a default ACL. The changing lock must be held.
func (c *call) withUmask(f func() error) error {
	mask, err := c.field("Umask", 8)
	if err != nil {
		return err
	}
	defer unix.Umask(unix.Umask(int(mask)))
	return f()
}

// errRestart is the kernel's ERESTARTSYS. It runs a signal's handler, and then repeats
// the call or fails it with EINTR, as the handler's flags say.
const errRestart = unix.Errno(512)

// await calls ready until it reports true or fails. It stands in for a call that blocks,
// which the caller's death, or a signal to it, must be able to end.
func (c *call) await(ready func() (bool, error)) error {
	const longestPause = 20 * time.Millisecond
	wasSignalled := false
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, longestPause) {
		if done, err := ready(); done || err != nil {
			return err
		}
		c.stepAside()
		time.Sleep(pause)
		if err := c.stillWaits(); err != nil {
			return err
		}
		// A signal that no other thread has taken by the second look is this one's.
		isSignalled := pause == longestPause && c.hasSignal()
		if isSignalled && wasSignalled {
			return errRestart
		}
		wasSignalled = isSignalled
	}
}

func (c *call) hasSignal() bool {
	c.status = nil
	own, _ := c.field("SigPnd", 16) // a caller that has gone has none
	shared, _ := c.field("ShdPnd", 16)
	blocked, _ := c.field("SigBlk", 16)
	// The kernel prefers the first thread, and wakes no other for a signal that it gave that one.
	if first, _ := c.field("Tgid", 10); first != uint64(c.tid) {
		shared = 0
	}
	return (own|shared)&^blocked != 0
}
