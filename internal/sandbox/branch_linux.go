package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// branchSocket is backstage. A supervisor starts branches for whoever connects.
const branchSocket = "/branches"

// Branch builds a space with the mounts of plan and these overlays, which has the
// private folders and the loopback of s, and ends when s does. If there are
// overlays, they must cover every writable mount but those with a Source. The
// host's files are then left as they are.
func (s *Space) Branch(plan Plan, overlays []Overlay) (*Space, error) {
	if err := plan.validate(); err != nil {
		return nil, err
	}
	if s.isBasic() || plan.Basic != nil {
		return nil, fmt.Errorf("%w in the basic sandbox", ErrNoOverlay)
	}
	for _, m := range plan.Mounts {
		covers := func(o Overlay) bool { return within(m.Path, o.Folder) }
		if overlays != nil && m.Write && m.Source == "" && (m.Create || !slices.ContainsFunc(overlays, covers)) {
			return nil, fmt.Errorf("%w: none covers %s", ErrNoOverlay, m.Path)
		}
	}
	l, expected, err := resolve(&plan)
	if err != nil {
		return nil, err
	}
	l.IsBranch, l.Overlays = true, overlays
	supervisor, err := s.supervisor.startBranch(l)
	if err != nil {
		return nil, err
	}
	protector := newProtector(&plan, l.Mounts, s.landlock.ABI, supervisor)
	protector.mu.Lock()
	defer protector.mu.Unlock()
	protector.overlaid = overlays != nil
	return &Space{
		expected: expected, landlock: ruleset{ABI: s.landlock.ABI, Rules: rulesFor(&plan, l.Mounts)},
		supervisor: supervisor, protector: protector, active: map[*Process]bool{},
	}, nil
}

func (s *supervisor) startBranch(l layout) (*supervisor, error) {
	backstage, err := s.callForFD(spaceRequest{OpenFolder: stage + "/proc"})
	if err != nil {
		return nil, err
	}
	defer closeFDs(backstage)
	h, err := requestHelper(func(sock int) (handle, error) { return askForBranch(fdPath(backstage)+branchSocket, sock) })
	if err != nil {
		return nil, err
	}
	if _, _, err = call(h.conn, l, 0); err != nil {
		h.destroy()
		if reason, ok := strings.CutPrefix(err.Error(), ErrNoOverlay.Error()); ok {
			return nil, fmt.Errorf("%w%s", ErrNoOverlay, reason)
		}
		return nil, fmt.Errorf("building the sandbox: %w", err)
	}
	return &supervisor{helper: h}, nil
}

func askForBranch(address string, sock int) (handle, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("socket", err)
	}
	c, err := newConn(fd)
	defer c.close()
	if err == nil {
		_, err = retry(func() (int, error) { return 0, unix.Connect(fd, &unix.SockaddrUnix{Name: address}) })
	}
	if err != nil {
		return -1, os.NewSyscallError("asking for a branch", err)
	}
	_, fds, err := call(c, true, 1, sock)
	if err != nil {
		return -1, err
	}
	return handle(fds[0]), nil
}

// serveBranches keeps a thread for starting them, which it takes while that can
// still pass on all of the supervisor's capabilities.
func (r *root) serveBranches() error {
	listener, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(unix.Bind(listener, &unix.SockaddrUnix{Name: fdPath(r.backstage) + branchSocket}), unix.Listen(listener, unix.SOMAXCONN))
	}
	if err != nil {
		return os.NewSyscallError("listening for branches", err)
	}
	locked := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		close(locked)
		defer closeFDs(listener)
		for {
			if serveBranch(listener) != nil {
				return
			}
		}
	}()
	<-locked
	return nil
}

func serveBranch(listener int) error {
	fd, err := retry(func() (int, error) {
		fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		return fd, err
	})
	if err != nil {
		return err
	}
	c, err := newConn(fd)
	defer c.close()
	if err != nil {
		return err
	}
	if _, fds, err := receive[bool](c); err == nil {
		// The host sees a failure to answer for itself.
		_ = startForHost(c, roleSupervisor, fds, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS})
	}
	return nil
}
