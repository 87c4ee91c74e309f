package sandbox

import (
	"errors"
	"sync"
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/helper"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
)

// launcher is the host's one launcher, started when it is first needed.
var launcher struct {
	sync.Mutex
	*peer
	asked bool // for a keeper, before now
}

// launchKeeper starts a keeper in new namespaces. That copies the caller's page tables,
// so a launcher, whose are small, starts all but the first. Many hosts need no second.
func launchKeeper() (*peer, error) {
	launcher.Lock()
	defer launcher.Unlock()
	isFirst := !launcher.asked
	launcher.asked = true
	if isFirst {
		// A launcher may yet succeed: a host that is not dumpable cannot map its user.
		if h, err := startChild(helper.RoleKeeper, helper.Namespaces(helper.CurrentUser())); err == nil {
			return h, nil
		}
	}
	h, err := requestPeer(askLauncher)
	if errors.Is(err, wire.ErrHelperGone) {
		h, err = requestPeer(askLauncher)
	}
	return h, err
}

func askLauncher(sock int) (kernel.Pidfd, error) {
	if launcher.peer == nil {
		var err error
		if launcher.peer, err = startChild(helper.RoleLauncher, &syscall.SysProcAttr{}); err != nil {
			return -1, err
		}
	}
	_, fds, err := wire.Call(launcher.conn, helper.CurrentUser(), 1, sock)
	if errors.Is(err, wire.ErrHelperGone) {
		launcher.destroy()
		launcher.peer = nil
	}
	if err != nil {
		return -1, err
	}
	return kernel.Pidfd(fds[0]), nil
}
