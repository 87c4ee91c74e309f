package supervisor

import (
	"errors"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
)

// A policy is a [Setup], ready for deciding.
type policy struct {
	scope                  capability.Scope
	granted, toolchains    capability.PathSet // the first is the roots of the read grant, with no exception
	inToolchains, writable capability.PathSet
	areas                  []Area // deepest first
}

func newPolicy(setup Setup) (*policy, error) {
	var failures []error
	set := func(roots []string, exceptions ...capability.Exception) capability.PathSet {
		s, err := capability.NewPathSet(roots, exceptions...)
		failures = append(failures, err)
		return s
	}
	p := &policy{
		granted:      set(setup.Read.Roots),
		toolchains:   set(setup.Toolchains.Roots, setup.Toolchains.Exceptions...),
		inToolchains: set(setup.Toolchains.Roots),
		writable:     set(setup.Write.Roots, setup.Write.Exceptions...),
		areas:        slices.Clone(setup.Areas),
	}
	effects := capability.Effects{
		Read:   set(setup.Read.Roots, setup.Read.Exceptions...),
		Write:  p.writable,
		Delete: set(setup.Delete.Roots, setup.Delete.Exceptions...),
	}
	// Of two at one path, the later is mounted on top.
	slices.Reverse(p.areas)
	slices.SortStableFunc(p.areas, func(a, b Area) int { return len(b.Path) - len(a.Path) })

	var err error
	p.scope, err = effects.Scope(nil)
	return p, errors.Join(append(failures, err)...)
}

func (p *policy) areaOf(path string) Area {
	for _, a := range p.areas {
		if disk.Within(a.Path, path) {
			return a
		}
	}
	return Area{}
}

// isHosts reports whether the token's rules are what decides about path.
func (p *policy) isHosts(path string) bool {
	return !p.areaOf(path).IsOwn && !disk.Within("/proc", path) && !isAmongDevices(path)
}

// isAmongDevices leaves out /dev/shm, which holds ordinary files that a token may grant.
func isAmongDevices(path string) bool {
	return disk.Within("/dev", path) && !disk.Within("/dev/shm", path)
}

// isOutside reports whether no grant reaches path, even to make an exception of it.
func (p *policy) isOutside(e capability.Effect) bool {
	return !p.granted.Contains(e.Target, e.Dir) && !p.inToolchains.Contains(e.Target, e.Dir)
}

func (c *call) newPlanner() *fileop.Planner {
	return &fileop.Planner{
		Workspace:  "/",
		Tree:       disk.Host{},
		Substitute: c.substitute,
		IsPrivate:  func(path string) bool { return c.policy.areaOf(path).IsOwn },
		Writable:   func() (capability.PathSet, error) { return c.policy.writable, nil },
		Check: func(effects ...capability.Effect) error {
			for _, e := range effects {
				if err := c.check(e); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// check decides on one effect. For a change, the changing lock must be held.
func (c *call) check(e capability.Effect) error {
	p := c.policy
	isRead := e.Kind == capability.EffectRead
	var ok bool
	switch {
	case p.areaOf(e.Target).IsOwn, c.isConnect && slices.Contains(c.setup.HostSockets, e.Target):
		ok = true
	case disk.Within("/proc", e.Target):
		ok = isRead && !c.showsHostsSockets(e.Target)
	case isAmongDevices(e.Target):
		ok = e.Kind != capability.EffectDelete && c.isOwnDevice(e.Target) || isRead && e.Dir
	case c.setup.Shared != nil && strings.HasPrefix(e.Target, c.setup.Shared.PrivatePrefix):
		// It is another token's, whatever is granted of the temporary folder.
	case isRead && e.Dir && c.setup.Shared == nil && p.areaOf(e.Target).Path == "":
		ok = true // it is part of the new root, and only leads to what is mounted
	case isRead && !p.granted.Contains(e.Target, e.Dir):
		ok = p.toolchains.Contains(e.Target, e.Dir)
	case e.Kind == capability.EffectDelete && c.cmd.made[e.Target]:
		// Programs save a file by renaming a new one over it. Removing what the command
		// made loses nothing that a write would not have.
		e.Kind = capability.EffectWrite
		return p.scope.CheckEffect(e)
	default:
		return p.scope.CheckEffect(e)
	}
	if ok {
		return nil
	}
	return &capability.Denial{Name: e.Kind.String(), Target: e.Target}
}
