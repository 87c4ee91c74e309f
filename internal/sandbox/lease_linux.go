package sandbox

import (
	"errors"
	"time"

	"github.com/writlet/writlet/internal/sandbox/wire"
)

// errEvaded ends a command that would not stay frozen.
var errEvaded = errors.New("the command was killed, since it kept resuming itself while its host was stopped")

// Require has the command run only for as long as check passes. It is asked
// several times a second, and before a stopped command goes on. While it does not
// answer the command is frozen, and if it fails the command is killed.
func (p *Process) Require(check func() error) { p.check.Store(&check) }

// keepLease is the host's side. It returns once ended is closed.
func (p *Process) keepLease(ended <-chan struct{}) {
	tick := time.NewTicker(wire.RenewPeriod)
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
	until := wire.Monotonic() + wire.LeaseTime // taken first, since the host may be stopped after the check
	if check := p.check.Load(); check != nil && (*check)() != nil {
		p.Kill()
		return false
	}
	return p.tell(wire.RunnerRequest{Lease: until}) == nil
}
