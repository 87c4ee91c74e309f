package supervisor

import (
	"maps"
	"slices"
	"sync"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// A handler serves a call. Unless it fails, the result is zero or what it has set.
type handler func(*call) error

const cwd = unix.AT_FDCWD

// onFiles returns the calls, other than opens, that are always trapped.
func onFiles() map[uint32]handler {
	calls := map[uint32]handler{
		unix.SYS_EXECVE:    func(c *call) error { return c.exec(cwd, c.args[0], 0) },
		unix.SYS_EXECVEAT:  func(c *call) error { return c.exec(c.int(0), c.args[1], c.int(4)) },
		unix.SYS_MKDIRAT:   func(c *call) error { return c.mkdir(c.int(0), c.args[1], uint32(c.args[2])) },
		unix.SYS_MKNODAT:   func(c *call) error { return c.mknod(c.int(0), c.args[1], uint32(c.args[2])) },
		unix.SYS_SYMLINKAT: func(c *call) error { return c.symlink(c.args[0], c.int(1), c.args[2]) },
		unix.SYS_UNLINKAT:  func(c *call) error { return c.unlink(c.int(0), c.args[1], c.int(2)) },
		unix.SYS_LINKAT:    func(c *call) error { return c.link(c.int(0), c.args[1], c.int(2), c.args[3], c.int(4)) },
		unix.SYS_RENAMEAT2: func(c *call) error { return c.rename(c.int(0), c.args[1], c.int(2), c.args[3], c.int(4)) },
		unix.SYS_TRUNCATE:  func(c *call) error { return c.truncate(c.args[0], int64(c.args[1])) },

		unix.SYS_FCHMOD:    func(c *call) error { return c.chmod(byFD(c.int(0)), uint32(c.args[1])) },
		unix.SYS_FCHMODAT:  func(c *call) error { return c.chmod(c.fileAt(0), uint32(c.args[2])) },
		unix.SYS_FCHMODAT2: func(c *call) error { return c.chmod(c.fileAt(c.int(3)), uint32(c.args[2])) },
		unix.SYS_FCHOWN:    func(c *call) error { return c.chown(byFD(c.int(0)), c.int(1), c.int(2)) },
		unix.SYS_FCHOWNAT:  func(c *call) error { return c.chown(c.fileAt(c.int(4)), c.int(2), c.int(3)) },
		unix.SYS_UTIMENSAT: func(c *call) error { return c.setTimes(c.fileOrFD(c.int(3)), c.args[2], nanoseconds) },

		unix.SYS_SETXATTR: func(c *call) error { return c.setAttribute(byPath(c.args[0], 0)) },
		unix.SYS_LSETXATTR: func(c *call) error {
			return c.setAttribute(byPath(c.args[0], unix.AT_SYMLINK_NOFOLLOW))
		},
		unix.SYS_FSETXATTR:   func(c *call) error { return c.setAttribute(byFD(c.int(0))) },
		unix.SYS_REMOVEXATTR: func(c *call) error { return c.removeAttribute(byPath(c.args[0], 0)) },
		unix.SYS_LREMOVEXATTR: func(c *call) error {
			return c.removeAttribute(byPath(c.args[0], unix.AT_SYMLINK_NOFOLLOW))
		},
		unix.SYS_FREMOVEXATTR: func(c *call) error { return c.removeAttribute(byFD(c.int(0))) },

		unix.SYS_BIND:    func(c *call) error { return c.withSocket(unix.EINVAL, c.bind) },
		unix.SYS_CONNECT: func(c *call) error { return c.withSocket(unix.EISCONN, c.connect) },
		unix.SYS_LISTEN:  func(c *call) error { return c.listen(c.int(0)) },
	}
	maps.Copy(calls, olderCalls())
	return calls
}

// Calls whose first argument is a process or thread. Landlock holds the first kind from version 6.
var (
	signalling = []uint32{unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO}
	scheduling = []uint32{
		unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR,
	}
)

var (
	handlersOnce sync.Once
	allHandlers  map[uint32]handler
)

// handlers has every call that any filter traps.
func handlers() map[uint32]handler {
	handlersOnce.Do(func() {
		all := onFiles()
		for number, flags := range kernel.OpenFlagsArg {
			all[number] = func(c *call) error {
				dir := cwd
				if flags == 2 {
					dir = c.int(0)
				}
				return c.open(dir, c.args[flags-1], c.int(flags), uint32(c.args[flags+1]))
			}
		}
		for _, number := range slices.Concat(signalling, scheduling) {
			all[number] = func(c *call) error { return c.onOwn(c.int(0), false) }
		}
		all[unix.SYS_KILL] = func(c *call) error { return c.kill(c.int(0), c.int(1)) }
		all[unix.SYS_FCNTL] = func(c *call) error { return c.onOwn(c.int(2), true) }
		all[unix.SYS_SETPRIORITY] = func(c *call) error { return c.onOwn(c.int(1), false) }
		all[unix.SYS_IOPRIO_SET] = all[unix.SYS_SETPRIORITY]
		all[unix.SYS_SOCKET] = func(c *call) error { return c.socket(c.int(0), c.int(1), c.int(2)) }
		allHandlers = all
	})
	return allHandlers
}

// fileAt is the file that the first two arguments name.
func (c *call) fileAt(atFlags int) fileArg {
	return fileArg{dir: c.int(0), address: c.args[1], atFlags: atFlags}
}

// fileOrFD is fileAt for the calls that take no path to mean the descriptor.
func (c *call) fileOrFD(atFlags int) fileArg {
	if c.args[1] == 0 && c.int(0) != cwd {
		return byFD(c.int(0))
	}
	return c.fileAt(atFlags)
}
