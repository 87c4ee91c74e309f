package sandbox

import (
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// launcher is the host's one launcher, started on first use.
var launcher struct {
	sync.Mutex
	*helper
	pid int
}

type launchRequest struct{ UID, GID int }

// launchSupervisor starts a supervisor in new namespaces.
func launchSupervisor() (*helper, error) {
	launcher.Lock()
	defer launcher.Unlock()
	h, err := requestHelper(askLauncher)
	if errors.Is(err, errHelperGone) {
		h, err = requestHelper(askLauncher)
	}
	return h, err
}

func askLauncher(sock int) (handle, error) {
	if launcher.helper == nil {
		var err error
		launcher.helper, err = requestHelper(func(sock int) (h handle, err error) {
			launcher.pid, h, err = startHelper(roleLauncher, sock, &syscall.SysProcAttr{})
			return h, err
		})
		if err != nil {
			return -1, err
		}
	}
	_, fds, err := call(launcher.conn, launchRequest{os.Geteuid(), os.Getegid()}, 1, sock)
	if errors.Is(err, errHelperGone) {
		launcher.destroy()
		reap(launcher.pid)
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
		if request != (launchRequest{os.Geteuid(), os.Getegid()}) {
			return unix.EPERM // the host has changed user, and will start a launcher as that one
		}
		err = startForHost(c, roleSupervisor, fds, &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: request.UID, HostID: request.UID, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: request.GID, HostID: request.GID, Size: 1}},
			AmbientCaps: supervisorCaps,
		})
		if err != nil {
			return err
		}
	}
}
