package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A supervisor is the host's hold on the supervisor of a space.
type supervisor struct {
	mu sync.Mutex // one request at a time
	*helper
	view shieldView

	// These are set in the basic tier.
	isKeeper  bool
	onShields func([]shield)
}

func withoutNamespaces(cause error) error {
	return fmt.Errorf("%w (%s)", ErrNoNamespaces, cause.Error())
}

// build has a blank's supervisor lay out its root. Other requests wait until the
// caller has called wait, which returns the outcome. The supervisor holds on to fds.
func (s *supervisor) build(l layout, fds ...int) (wait func() error) {
	s.mu.Lock()
	err := send(s.conn, l, fds...)
	return func() error {
		defer s.mu.Unlock()
		if err == nil {
			_, fds, err = await(s.conn, 1)
		}
		if err == nil {
			s.view.root = os.NewFile(uintptr(fds[0]), "sandbox root")
			return nil
		}
		if reason, ok := strings.CutPrefix(err.Error(), ErrNoOverlay.Error()); ok {
			return fmt.Errorf("%w%s", ErrNoOverlay, reason)
		}
		return fmt.Errorf("building the sandbox: %w", err)
	}
}

// destroy returns when the supervisor has gone. A keeper has to clear up first.
func (s *supervisor) destroy() {
	if !s.isKeeper {
		_ = s.view.root.Close() // there may be none
		s.helper.destroy()
		return
	}
	s.conn.close()
	s.handle.await()
	reap(s.pid)
}

// abandon kills a supervisor, and returns when all under it have gone. It does not
// wait for the kernel to release what the supervisor itself holds.
func (s *supervisor) abandon() {
	if !s.sweeps() {
		s.destroy()
		return
	}
	s.handle.kill()
	closeFDs(int(s.handle))
	s.conn.close()
	_ = s.view.root.Close()
	if s.pid != 0 {
		go reap(s.pid)
	}
}

// sweepPatience is how long a supervisor has to answer. One on a dead mount never would.
const sweepPatience = time.Second

// sweeps reports whether the supervisor has ended all under it. It kills one that is slow to.
func (s *supervisor) sweeps() bool {
	killed := make(chan struct{})
	timer := time.AfterFunc(sweepPatience, func() { s.handle.kill(); close(killed) })
	_, _, err := s.call(spaceRequest{Sweep: true}, 0)
	if !timer.Stop() {
		<-killed // before the handle is closed
	}
	return err == nil
}

// dismiss returns when a runner and all that it started have gone.
func (s *supervisor) dismiss(runner *helper) {
	runner.destroy()
	if s.isKeeper {
		_, _, _ = s.call(spaceRequest{Sweep: true}, 0) // without a keeper, orphans are a named gap
	}
}

// withInitHint names the likely reason for a helper that never answered.
func withInitHint(err error) error {
	if errors.Is(err, errHelperGone) {
		return fmt.Errorf("%w; helpers are this program run again, so its package initialisers must not need variables, a working folder or the network", err)
	}
	return err
}

func (s *supervisor) call(request spaceRequest, wantFDs int, fds ...int) (answer, []int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, fds, err := call(s.conn, request, wantFDs, fds...)
	if errors.Is(err, errHelperGone) {
		err = fmt.Errorf("%w: its supervisor has exited", ErrStale)
	}
	return a, fds, err
}

func (s *supervisor) callForFD(request spaceRequest, fds ...int) (int, error) {
	_, fds, err := s.call(request, 1, fds...)
	if err != nil {
		return -1, err
	}
	return fds[0], nil
}

func (s *supervisor) startHelper(request spaceRequest) (*helper, error) {
	return requestHelper(func(sock int) (handle, error) {
		fd, err := s.callForFD(request, sock)
		return handle(fd), err
	})
}

func (s *supervisor) startRunner(setup runnerSetup) (*helper, error) {
	h, err := s.startHelper(spaceRequest{Runner: true})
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
func confine(runner *helper, setup runnerSetup) error {
	switch _, _, err := call(runner.conn, setup, 0); {
	case err == nil:
		return nil
	case errors.Is(err, unix.EPERM) && setup.Basic == nil:
		return withoutNamespaces(err)
	default:
		return fmt.Errorf("entering the sandbox: %w", err)
	}
}

// shield is for one caller at a time.
func (s *supervisor) shield(request shieldRequest) (raised []string, err error) {
	if s.onShields != nil {
		s.onShields(request.Want)
		return nil, nil
	}
	if s.view.shows(request.Want) {
		return nil, nil
	}
	a, _, err := s.call(spaceRequest{Shields: &request}, 0)
	s.view.settled, s.view.up, s.view.ids = a.Settled, request.Want, a.Shields
	return a.Paths, err
}

func (s *supervisor) writeHome(files map[string][]byte) error {
	_, _, err := s.call(spaceRequest{Home: files}, 0)
	return err
}

// openFolder opens a folder of the host, even one whose owner has closed it to
// themselves: a command could open it again.
func (s *supervisor) openFolder(name string) (int, error) {
	fd, err := openFolder(name)
	if errors.Is(err, unix.EACCES) {
		return s.callForFD(spaceRequest{OpenFolder: name})
	}
	return fd, err
}

func (s *supervisor) quarantine(q Quarantined) (movedTo string, err error) {
	a, _, err := s.call(spaceRequest{Quarantine: &q}, 0)
	if err != nil {
		return "", err
	}
	return a.Paths[0], nil
}
