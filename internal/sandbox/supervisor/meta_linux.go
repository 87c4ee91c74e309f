package supervisor

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// A fileArg is how a call names the file whose metadata it changes.
type fileArg struct {
	dir     int
	address uint64
	atFlags int
	isFD    bool // dir is the file
}

func byPath(address uint64, atFlags int) fileArg {
	return fileArg{dir: unix.AT_FDCWD, address: address, atFlags: atFlags}
}

func byFD(fd int) fileArg { return fileArg{dir: fd, isFD: true} }

// setMeta calls set with a path that leads to the very file that was decided on, even if
// that is a symlink. Landlock knows nothing of metadata, so this is all that holds it.
func (c *call) setMeta(file fileArg, set func(path string) error) (err error) {
	o := operation{verb: fileop.SetMeta, name: name{dir: file.dir},
		noFollow: file.atFlags&unix.AT_SYMLINK_NOFOLLOW != 0}
	switch {
	case file.atFlags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0:
		return unix.EINVAL
	case file.isFD && file.dir < 0:
		return unix.EBADF
	case !file.isFD:
		if o.name, err = c.name(file.dir, file.address, file.atFlags); err != nil {
			return err
		}
	}
	return c.change(o, func(t *target) error {
		// Commands may write to the host's /dev/null, but it is not theirs.
		if t.unnamed < 0 && isSharedDevice(t.At.Path) {
			return unix.EPERM
		}
		return t.withPath(set)
	})
}

func (t *target) withPath(f func(path string) error) error {
	fd, err := t.open(unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(fd)
	return f(kernel.FDPath(fd))
}

func (c *call) chmod(file fileArg, mode uint32) error {
	return c.setMeta(file, func(path string) error { return unix.Chmod(path, mode) })
}

func (c *call) chown(file fileArg, uid, gid int) error {
	return c.setMeta(file, func(path string) error { return unix.Chown(path, uid, gid) })
}

func (c *call) truncate(address uint64, size int64) error {
	n, err := c.name(unix.AT_FDCWD, address, 0)
	if err != nil {
		return err
	}
	return c.change(operation{verb: fileop.Write, name: n, truncates: true}, func(t *target) error {
		return t.withPath(func(path string) error {
			var st unix.Stat_t
			if err := unix.Stat(path, &st); err != nil {
				return err
			}
			if err := c.hold(t, &st); err != nil {
				return err
			}
			if err := unix.Truncate(path, size); err != nil {
				return err
			}
			c.noteWritten(t, &st, false)
			return nil
		})
	})
}

// A timeUnit is that of the second half of each time that a call is given.
type timeUnit int64

const (
	wholeSeconds timeUnit = 0 // there is no second half
	nanoseconds  timeUnit = 1
	microseconds timeUnit = 1000
)

// setTimes reads two times at address, unless that is zero, which means now.
func (c *call) setTimes(file fileArg, address uint64, unit timeUnit) error {
	var times []unix.Timespec
	if address != 0 {
		raw := make([]byte, 32)
		if unit == wholeSeconds {
			raw = raw[:16]
		}
		if err := c.read(address, raw); err != nil {
			return err
		}
		var err error
		if times, err = parseTimes(raw, unit); err != nil {
			return err
		}
	}
	return c.setMeta(file, func(path string) error { return unix.UtimesNanoAt(unix.AT_FDCWD, path, times, 0) })
}

func parseTimes(raw []byte, unit timeUnit) ([]unix.Timespec, error) {
	times := make([]unix.Timespec, 2)
	for i, half := range [][]byte{raw[:len(raw)/2], raw[len(raw)/2:]} {
		seconds, part := int64(binary.NativeEndian.Uint64(half)), int64(0)
		if unit != wholeSeconds {
			part = int64(binary.NativeEndian.Uint64(half[8:]))
		}
		if unit == microseconds && (part < 0 || part >= 1e6) {
			return nil, unix.EINVAL
		}
		setField(&times[i].Sec, seconds)
		setField(&times[i].Nsec, part*int64(unit))
	}
	return times, nil
}

// setField lets 32-bit programs that import this build. They run no command.
func setField[T int32 | int64](field *T, value int64) { *field = T(value) }

// maxAttribute is the kernel's XATTR_SIZE_MAX.
const maxAttribute = 64 << 10

// setAttribute serves the calls whose other arguments are a name, a value, a size and flags.
func (c *call) setAttribute(file fileArg) error {
	attribute, err := c.string(c.args[1])
	if err != nil {
		return err
	}
	if c.args[3] > maxAttribute {
		return unix.E2BIG
	}
	value := make([]byte, c.args[3])
	if err := c.read(c.args[2], value); err != nil {
		return err
	}
	return c.setMeta(file, func(path string) error {
		err := unix.Setxattr(path, attribute, value, c.int(4))
		if !errors.Is(err, unix.EINVAL) || !strings.HasPrefix(attribute, "system.posix_acl_") {
			return err
		}
		// A program that cannot copy an ACL sets the mode instead, which opens the file to its group.
		narrower := withoutStrangers(value)
		if len(narrower) == len(value) {
			return err
		}
		target, _ := os.Readlink(path) // it is the supervisor's own descriptor
		const rule = "only its ACL's users and groups that commands cannot name; the rest was copied, see getfacl"
		c.cmd.record.add(event{refused, capability.Effect{Kind: capability.EffectWrite, Target: target}, rule})
		return unix.Setxattr(path, attribute, narrower, c.int(4))
	})
}

// withoutStrangers takes from an ACL the entries whose ids a user namespace does not map.
func withoutStrangers(acl []byte) []byte {
	const headerSize, entrySize, namedUser, namedGroup, unmapped = 4, 8, 2, 8, 1<<32 - 1
	if len(acl)%entrySize != headerSize {
		return acl
	}
	kept := slices.Clone(acl[:headerSize])
	for entry := range slices.Chunk(acl[headerSize:], entrySize) {
		tag, id := binary.LittleEndian.Uint16(entry), binary.LittleEndian.Uint32(entry[4:])
		if tag != namedUser && tag != namedGroup || id != unmapped {
			kept = append(kept, entry...)
		}
	}
	return kept
}

func (c *call) removeAttribute(file fileArg) error {
	attribute, err := c.string(c.args[1])
	if err != nil {
		return err
	}
	return c.setMeta(file, func(path string) error { return unix.Removexattr(path, attribute) })
}
