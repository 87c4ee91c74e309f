package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/helper"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// A keeper is the host's hold on the keeper of a space.
type keeper struct {
	mu sync.Mutex // one request at a time
	*peer
	root    *os.File // nil without namespaces
	isBasic bool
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

// build has a keeper lay out its root.
func (k *keeper) build(l wire.Layout) error {
	_, fds, err := wire.Call(k.conn, l, 1)
	switch {
	case err == nil:
		k.root = os.NewFile(uintptr(fds[0]), "sandbox root")
		return nil
	case errors.Is(err, ErrNoOverlay):
		return err
	}
	return fmt.Errorf("building the sandbox: %w", err)
}

// destroy returns when the keeper has gone. One without namespaces has to clear up first.
func (k *keeper) destroy() {
	if !k.isBasic {
		_ = k.root.Close() // there may be none
		k.peer.destroy()
		return
	}
	k.conn.Close()
	k.handle.Await()
	kernel.Reap(k.pid)
}

// dismiss returns when a runner and all that it started have gone.
func (k *keeper) dismiss(runner *peer) {
	runner.destroy()
	if k.isBasic {
		_, _ = k.call(wire.KeeperRequest{Sweep: true}, 0) // if the keeper has gone, nobody can
	}
}

// withInitHint names the likely reason for a helper that never answered.
func withInitHint(err error) error {
	if errors.Is(err, wire.ErrHelperGone) {
		return fmt.Errorf("%w; helpers are this program run again, so its package initialisers must not need variables, a working folder or the network", err)
	}
	return err
}

func (k *keeper) call(request wire.KeeperRequest, wantFDs int, fds ...int) ([]int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	_, fds, err := wire.Call(k.conn, request, wantFDs, fds...)
	if errors.Is(err, wire.ErrHelperGone) {
		err = fmt.Errorf("%w: its keeper has exited", ErrStale)
	}
	return fds, err
}

func (k *keeper) callForFD(request wire.KeeperRequest, fds ...int) (int, error) {
	fds, err := k.call(request, 1, fds...)
	if err != nil {
		return -1, err
	}
	return fds[0], nil
}

func (k *keeper) startHelper(request wire.KeeperRequest) (*peer, error) {
	return requestPeer(func(sock int) (kernel.Pidfd, error) {
		fd, err := k.callForFD(request, sock)
		return kernel.Pidfd(fd), err
	})
}

func (k *keeper) startRunner(setup wire.RunnerSetup) (*peer, error) {
	h, err := k.startHelper(wire.KeeperRequest{Runner: true})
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
	case err == nil, errors.Is(err, ErrNoSupervisor):
		return err
	case errors.Is(err, unix.EPERM) && setup.Basic == nil:
		return withoutNamespaces(err)
	default:
		return fmt.Errorf("entering the sandbox: %w", err)
	}
}

func startBasicKeeper(setup wire.BasicKeeperSetup) (*keeper, error) {
	h, err := startChild(helper.RoleBasicKeeper, &syscall.SysProcAttr{})
	if err != nil {
		return nil, err
	}
	k := &keeper{peer: h, isBasic: true}
	if _, _, err := wire.Call(k.conn, setup, 0); err != nil {
		k.destroy()
		return nil, fmt.Errorf("building the sandbox: %w", withInitHint(err))
	}
	return k, nil
}
