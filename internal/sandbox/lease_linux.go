package sandbox

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// A command runs only while its runner holds a lease from the host. A host that
// is stopped cannot see a token end or a limit pass, so its commands are frozen
// until it renews the lease.
const (
	leaseTime   = time.Second
	renewPeriod = leaseTime / 4
)

// errEvaded ends a command that would not stay frozen.
var errEvaded = errors.New("the command was killed, since it kept resuming itself while its host was stopped")

// monotonic reads the one clock that the host and its runners share.
func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every kernel has it
	return time.Duration(now.Nano())
}

// Require has the command run only for as long as check passes. It is asked
// several times a second, and before a stopped command goes on. While it does not
// answer the command is frozen, and if it fails the command is killed.
func (p *Process) Require(check func() error) { p.check.Store(&check) }

// keepLease is the host's side. It returns once ended is closed.
func (p *Process) keepLease(ended <-chan struct{}) {
	tick := time.NewTicker(renewPeriod)
	defer tick.Stop()
	for {
		select {
		case <-ended:
			return
		case <-tick.C:
			p.renew()
			p.stdio.screen.update(false) // a shell's fg sends no signal to a job that is running
		}
	}
}

// renew reports whether the command may go on.
func (p *Process) renew() bool {
	until := monotonic() + leaseTime // taken first, since the host may be stopped after the check
	if check := p.check.Load(); check != nil && (*check)() != nil {
		p.Kill()
		return false
	}
	return p.tell(runnerRequest{Lease: until}) == nil
}

// renew is the runner's side.
func (c *child) renew(until time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lease = max(c.lease, until)
	switch {
	case c.lapse == nil:
		c.lapse = time.AfterFunc(c.lease-monotonic(), c.enforceLease)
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
	if left := c.lease - monotonic(); left > 0 {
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
		c.killLocked(passedLease)
		return
	}
	c.lapse.Reset(next)
}
