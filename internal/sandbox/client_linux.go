package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/writlet/writlet/internal/sandbox/helper"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// A keeper is the host's hold on the keeper of a space.
type keeper struct {
	mu sync.Mutex // one request at a time
	*peer
	view shieldView

	// These are set in the basic tier.
	isBasic   bool
	onShields func([]wire.Shield)
}

func withoutNamespaces(cause error) error {
	return fmt.Errorf("%w (%s)", ErrNoNamespaces, cause.Error())
}

// startKeeper starts a keeper in namespaces of its own, and its first runner.
func startKeeper() (k *keeper, runner *peer, err error) {
	p, err := launchKeeper()
	refusals := []unix.Errno{unix.EPERM, unix.EACCES, unix.ENOSPC, unix.EUSERS, unix.EINVAL, unix.ENOSYS}
	if slices.Contains(refusals, kernel.ErrnoOf(err)) {
		return nil, nil, withoutNamespaces(err)
	}
	if err != nil {
		return nil, nil, withInitHint(err)
	}
	return greetKeeper(p, wire.KeeperSetup{})
}

// greetKeeper gives a new keeper its first message. If that fails, it ends the keeper.
func greetKeeper(p *peer, setup wire.KeeperSetup) (k *keeper, runner *peer, err error) {
	runner, err = requestPeer(func(sock int) (kernel.Pidfd, error) {
		_, fds, err := wire.Call(p.conn, setup, 1, sock)
		if err != nil {
			return -1, err
		}
		return kernel.Pidfd(fds[0]), nil
	})
	if err == nil {
		return &keeper{peer: p}, runner, nil
	}
	p.destroy()
	if errors.Is(err, wire.ErrNoMounts) && !setup.IsBranch {
		return nil, nil, withoutNamespaces(err)
	}
	return nil, nil, fmt.Errorf("building the sandbox: %w", withInitHint(err))
}

// build has a keeper lay out its root. Other requests wait until the
// caller has called wait, which returns the outcome. The keeper holds on to fds.
func (s *keeper) build(l wire.Layout, fds ...int) (wait func() error) {
	s.mu.Lock()
	err := wire.Send(s.conn, l, fds...)
	return func() error {
		defer s.mu.Unlock()
		if err == nil {
			_, fds, err = wire.Await(s.conn, 1)
		}
		if err == nil {
			s.view.root = os.NewFile(uintptr(fds[0]), "sandbox root")
			return nil
		}
		if errors.Is(err, ErrNoOverlay) {
			return err
		}
		return fmt.Errorf("building the sandbox: %w", err)
	}
}

// destroy returns when the keeper has gone. A keeper has to clear up first.
func (s *keeper) destroy() {
	if !s.isBasic {
		_ = s.view.root.Close() // there may be none
		s.peer.destroy()
		return
	}
	s.conn.Close()
	s.handle.Await()
	kernel.Reap(s.pid)
}

// abandon kills a keeper, and returns when all under it have gone. It does not
// wait for the kernel to release what the keeper itself holds.
func (s *keeper) abandon() {
	if !s.sweeps() {
		s.destroy()
		return
	}
	s.handle.Kill()
	kernel.CloseFDs(int(s.handle))
	s.conn.Close()
	_ = s.view.root.Close()
	if s.pid != 0 {
		go kernel.Reap(s.pid)
	}
}

// sweepPatience is how long a keeper has to answer. One on a dead mount never would.
const sweepPatience = time.Second

// sweeps reports whether the keeper has ended all under it. It kills one that is slow to.
func (s *keeper) sweeps() bool {
	killed := make(chan struct{})
	timer := time.AfterFunc(sweepPatience, func() { s.handle.Kill(); close(killed) })
	_, _, err := s.call(wire.KeeperRequest{Sweep: true}, 0)
	if !timer.Stop() {
		<-killed // before the handle is closed
	}
	return err == nil
}

// dismiss returns when a runner and all that it started have gone.
func (s *keeper) dismiss(runner *peer) {
	runner.destroy()
	if s.isBasic {
		_, _, _ = s.call(wire.KeeperRequest{Sweep: true}, 0) // without a keeper, orphans are a named gap
	}
}

// withInitHint names the likely reason for a helper that never answered.
func withInitHint(err error) error {
	if errors.Is(err, wire.ErrHelperGone) {
		return fmt.Errorf("%w; helpers are this program run again, so its package initialisers must not need variables, a working folder or the network", err)
	}
	return err
}

func (s *keeper) call(request wire.KeeperRequest, wantFDs int, fds ...int) (wire.Answer, []int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, fds, err := wire.Call(s.conn, request, wantFDs, fds...)
	if errors.Is(err, wire.ErrHelperGone) {
		err = fmt.Errorf("%w: its keeper has exited", ErrStale)
	}
	return a, fds, err
}

func (s *keeper) callForFD(request wire.KeeperRequest, fds ...int) (int, error) {
	_, fds, err := s.call(request, 1, fds...)
	if err != nil {
		return -1, err
	}
	return fds[0], nil
}

func (s *keeper) startHelper(request wire.KeeperRequest) (*peer, error) {
	return requestPeer(func(sock int) (kernel.Pidfd, error) {
		fd, err := s.callForFD(request, sock)
		return kernel.Pidfd(fd), err
	})
}

func (s *keeper) startRunner(setup wire.RunnerSetup) (*peer, error) {
	h, err := s.startHelper(wire.KeeperRequest{Runner: true})
	if err != nil {
		return nil, err
	}
	if err := confine(h, setup); err != nil {
		h.destroy()
		return nil, err
	}
	return h, nil
}

// confine has a new runner enter its space.
func confine(runner *peer, setup wire.RunnerSetup) error {
	switch _, _, err := wire.Call(runner.conn, setup, 0); {
	case err == nil:
		return nil
	case errors.Is(err, unix.EPERM) && setup.Basic == nil:
		return withoutNamespaces(err)
	default:
		return fmt.Errorf("entering the sandbox: %w", err)
	}
}

// shield is for one caller at a time.
func (s *keeper) shield(request wire.ShieldRequest) (raised []string, err error) {
	if s.onShields != nil {
		s.onShields(request.Want)
		return nil, nil
	}
	if s.view.shows(request.Want) {
		return nil, nil
	}
	a, _, err := s.call(wire.KeeperRequest{Shields: &request}, 0)
	s.view.settled, s.view.up, s.view.ids = a.Settled, request.Want, a.Shields
	return a.Paths, err
}

func (s *keeper) writeHome(files map[string][]byte) error {
	_, _, err := s.call(wire.KeeperRequest{Home: files}, 0)
	return err
}

// openFolder opens a folder of the host, even one whose owner has closed it to
// themselves: a command could open it again.
func (s *keeper) openFolder(name string) (int, error) {
	fd, err := helper.OpenFolder(name)
	if errors.Is(err, unix.EACCES) {
		return s.callForFD(wire.KeeperRequest{OpenFolder: name})
	}
	return fd, err
}

func (s *keeper) quarantine(q Quarantined) (movedTo string, err error) {
	a, _, err := s.call(wire.KeeperRequest{Quarantine: &q}, 0)
	if err != nil {
		return "", err
	}
	return a.Paths[0], nil
}

func startBasicKeeper(b *Basic, links map[string]string) (*keeper, error) {
	setup := wire.BasicKeeperSetup{Private: b.private, Tmp: b.Tmp(), Home: b.Home(), HomeLinks: map[string]string{}}
	for name, target := range links {
		if wire.Within(name, setup.Home) {
			setup.HomeLinks[strings.TrimPrefix(name, setup.Home)] = target
		}
	}
	h, err := startChild(helper.RoleBasicKeeper, &syscall.SysProcAttr{})
	if err != nil {
		return nil, err
	}
	s := &keeper{peer: h, isBasic: true}
	if _, _, err := wire.Call(s.conn, setup, 0); err != nil {
		s.destroy()
		return nil, fmt.Errorf("building the sandbox: %w", withInitHint(err))
	}
	return s, nil
}
