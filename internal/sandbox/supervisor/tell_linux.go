package supervisor

import (
	"slices"

	"github.com/writlet/writlet/capability"
	"golang.org/x/sys/unix"
)

// untold returns the effects of t that the host must hear of, unless it has heard of them all.
// They go together, since a move is a read and a write at once.
func (c *call) untold(t *target, told []capability.Effect) (effects []capability.Effect) {
	if len(c.setup.Tells) == 0 {
		return nil
	}
	for _, e := range slices.Concat(t.Effects, t.former) {
		isHosts := c.policy.isHosts(e.Target) && c.policy.granted.Contains(e.Target, e.Dir)
		if e.Kind == capability.EffectSocket {
			isHosts = slices.Contains(c.setup.HostSockets, e.Target)
		}
		if isHosts && slices.Contains(c.setup.Tells, e.Kind) {
			effects = append(effects, e)
		}
	}
	isTold := make(map[capability.Effect]bool, len(told))
	for _, e := range told {
		isTold[e] = true
	}
	if !slices.ContainsFunc(effects, func(e capability.Effect) bool { return !isTold[e] }) {
		return nil
	}
	return effects
}

func (c *call) tell(effects []capability.Effect) error {
	if effects == nil {
		return nil
	}
	c.stepAside()
	if !c.cmd.question(Question{Tell: effects}) {
		return unix.EACCES
	}
	return nil
}
