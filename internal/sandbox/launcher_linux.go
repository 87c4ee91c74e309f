package sandbox

import (
	"errors"
	"os"
	"runtime/metrics"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// smallHost is a size at which copying the host's page tables costs much less
// than starting a launcher.
const smallHost = 32 << 20

// launcher is the host's one launcher, started when it is first needed.
var launcher struct {
	sync.Mutex
	*helper
	asked bool // for a supervisor, before now
}

type launchRequest struct{ UID, GID int }

func currentUser() launchRequest { return launchRequest{os.Geteuid(), os.Getegid()} }

func (r launchRequest) namespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: r.UID, HostID: r.UID, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: r.GID, HostID: r.GID, Size: 1}},
		AmbientCaps: supervisorCaps,
	}
}

// launchSupervisor starts a supervisor in new namespaces. A small host starts its
// first by itself, since many need no second.
func launchSupervisor() (*helper, error) {
	launcher.Lock()
	defer launcher.Unlock()
	isFirst := !launcher.asked
	launcher.asked = true
	if isFirst && hostSize() < smallHost {
		// A launcher may yet succeed: a host that is not dumpable cannot map its user.
		if h, err := startChild(roleSupervisor, currentUser().namespaces()); err == nil {
			return h, nil
		}
	}
	h, err := requestHelper(askLauncher)
	if errors.Is(err, errHelperGone) {
		h, err = requestHelper(askLauncher)
	}
	return h, err
}

func hostSize() uint64 {
	size := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	metrics.Read(size)
	return size[0].Value.Uint64()
}

func askLauncher(sock int) (handle, error) {
	if launcher.helper == nil {
		var err error
		if launcher.helper, err = startChild(roleLauncher, &syscall.SysProcAttr{}); err != nil {
			return -1, err
		}
	}
	_, fds, err := call(launcher.conn, currentUser(), 1, sock)
	if errors.Is(err, errHelperGone) {
		launcher.destroy()
		launcher.helper = nil
	}
	if err != nil {
		return -1, err
	}
	return handle(fds[0]), nil
}

func serveLauncher(c *conn) error {
	for {
		request, fds, err := receive[launchRequest](c)
		if err != nil {
			return err
		}
		if request != currentUser() {
			return unix.EPERM // the host has changed user, and will start a launcher as that one
		}
		if err := startForHost(c, roleSupervisor, fds, request.namespaces()); err != nil {
			return err
		}
	}
}
