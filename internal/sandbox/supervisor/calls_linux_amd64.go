package supervisor

import "golang.org/x/sys/unix"

// olderCalls are those that later processors do without.
func olderCalls() map[uint32]handler {
	const creat = unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC
	const noFollow = unix.AT_SYMLINK_NOFOLLOW
	return map[uint32]handler{
		unix.SYS_CREAT:     func(c *call) error { return c.open(cwd, c.args[0], creat, uint32(c.args[1])) },
		unix.SYS_MKDIR:     func(c *call) error { return c.mkdir(cwd, c.args[0], uint32(c.args[1])) },
		unix.SYS_MKNOD:     func(c *call) error { return c.mknod(cwd, c.args[0], uint32(c.args[1])) },
		unix.SYS_SYMLINK:   func(c *call) error { return c.symlink(c.args[0], cwd, c.args[1]) },
		unix.SYS_UNLINK:    func(c *call) error { return c.unlink(cwd, c.args[0], 0) },
		unix.SYS_RMDIR:     func(c *call) error { return c.unlink(cwd, c.args[0], unix.AT_REMOVEDIR) },
		unix.SYS_LINK:      func(c *call) error { return c.link(cwd, c.args[0], cwd, c.args[1], 0) },
		unix.SYS_RENAME:    func(c *call) error { return c.rename(cwd, c.args[0], cwd, c.args[1], 0) },
		unix.SYS_RENAMEAT:  func(c *call) error { return c.rename(c.int(0), c.args[1], c.int(2), c.args[3], 0) },
		unix.SYS_CHMOD:     func(c *call) error { return c.chmod(byPath(c.args[0], 0), uint32(c.args[1])) },
		unix.SYS_CHOWN:     func(c *call) error { return c.chown(byPath(c.args[0], 0), c.int(1), c.int(2)) },
		unix.SYS_LCHOWN:    func(c *call) error { return c.chown(byPath(c.args[0], noFollow), c.int(1), c.int(2)) },
		unix.SYS_UTIME:     func(c *call) error { return c.setTimes(byPath(c.args[0], 0), c.args[1], wholeSeconds) },
		unix.SYS_UTIMES:    func(c *call) error { return c.setTimes(byPath(c.args[0], 0), c.args[1], microseconds) },
		unix.SYS_FUTIMESAT: func(c *call) error { return c.setTimes(c.fileOrFD(0), c.args[2], microseconds) },
	}
}
