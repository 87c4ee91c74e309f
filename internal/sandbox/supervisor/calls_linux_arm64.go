package supervisor

import "golang.org/x/sys/unix"

// olderCalls are those that later processors do without.
func olderCalls() map[uint32]handler {
	return map[uint32]handler{
		unix.SYS_RENAMEAT: func(c *call) error { return c.rename(c.int(0), c.args[1], c.int(2), c.args[3], 0) },
	}
}
