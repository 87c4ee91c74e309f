package helper

import (
	"os"
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// keeperCaps hold only inside the space's user namespace.
var keeperCaps = []uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_DAC_OVERRIDE,
}

// CurrentUser returns a request for the user that this process runs as.
func CurrentUser() wire.LaunchRequest {
	return wire.LaunchRequest{UID: os.Geteuid(), GID: os.Getegid()}
}

// Namespaces returns how to start a keeper, which keeps the user's ids.
func Namespaces(r wire.LaunchRequest) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: r.UID, HostID: r.UID, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: r.GID, HostID: r.GID, Size: 1}},
		AmbientCaps: keeperCaps,
	}
}

func serveLauncher(c *wire.Conn) error {
	for {
		request, fds, err := wire.Receive[wire.LaunchRequest](c)
		if err != nil {
			return err
		}
		if request != CurrentUser() {
			return unix.EPERM // the host has changed user, and will start a launcher as that one
		}
		if err := startForHost(c, RoleKeeper, fds, Namespaces(request)); err != nil {
			return err
		}
	}
}
