package helper

import (
	"time"

	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// renew is the runner's side.
func (c *child) renew(until time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lease = max(c.lease, until)
	switch {
	case c.lapse == nil:
		c.lapse = time.AfterFunc(c.lease-wire.Monotonic(), c.enforceLease)
	case c.freezer != nil:
		c.lapse.Reset(0)
	}
}

// enforceLease freezes or thaws the command, and sets when to look again.
func (c *child) enforceLease() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.urgency == killed {
		return
	}
	if left := c.lease - wire.Monotonic(); left > 0 {
		c.freezer.thaw()
		if c.resume && !c.reaped {
			_ = unix.Kill(-c.pid, unix.SIGCONT) // it may just have ended
		}
		c.freezer, c.resume = nil, false
		c.lapse.Reset(left)
		return
	}
	if c.freezer == nil {
		c.freezer = newFreezer()
	}
	next, holds := c.freezer.freeze()
	if !holds {
		c.killLocked(wire.PassedLease)
		return
	}
	c.lapse.Reset(next)
}
