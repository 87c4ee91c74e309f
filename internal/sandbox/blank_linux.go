package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// A blank is a space before it has a plan: a supervisor in its namespaces, and a
// first runner that waits there. Most of a space's cost is in starting those two.
type blank struct {
	supervisor *supervisor
	runner     *helper
}

// prepared is the blank that the next [Open] takes, if there is one.
var prepared struct {
	sync.Mutex
	next *promise
}

type promise struct {
	done chan struct{}
	blank
	err error
}

// Prepare starts the helpers for the next [Open], so that they get ready while
// the caller works out its plan. Call release after that Open, or on giving up:
// it ends the helpers if no space has taken them.
func Prepare() (release func()) {
	prepared.Lock()
	defer prepared.Unlock()
	if prepared.next != nil || os.Getenv(TierVariable) != "" || Supported() != nil {
		return func() {}
	}
	p := &promise{done: make(chan struct{})}
	prepared.next = p
	go func() {
		defer close(p.done)
		p.blank, p.err = startBlank()
	}()
	return func() {
		prepared.Lock()
		unused := prepared.next == p
		if unused {
			prepared.next = nil
		}
		prepared.Unlock()
		if !unused {
			return
		}
		if <-p.done; p.err == nil {
			p.destroy()
		}
	}
}

// takeBlank returns the prepared blank, or else a new one.
func takeBlank() (blank, error) {
	prepared.Lock()
	p := prepared.next
	prepared.next = nil
	prepared.Unlock()
	if p == nil {
		return startBlank()
	}
	<-p.done
	return p.blank, p.err
}

func startBlank() (blank, error) {
	h, err := launchSupervisor()
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EACCES) ||
		errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EUSERS) {
		return blank{}, withoutNamespaces(err)
	}
	if err != nil {
		return blank{}, withInitHint(err)
	}
	b, err := newBlank(h, supervisorSetup{})
	switch {
	case err == nil:
		return b, nil
	case strings.HasPrefix(err.Error(), errNoMounts.Error()):
		return blank{}, withoutNamespaces(err)
	}
	return blank{}, fmt.Errorf("building the sandbox: %w", withInitHint(err))
}

// newBlank gives a new supervisor its first message. If that fails, it ends it.
func newBlank(h *helper, setup supervisorSetup) (blank, error) {
	runner, err := requestHelper(func(sock int) (handle, error) {
		_, fds, err := call(h.conn, setup, 1, sock)
		if err != nil {
			return -1, err
		}
		return handle(fds[0]), nil
	})
	if err != nil {
		h.destroy()
		return blank{}, err
	}
	return blank{&supervisor{helper: h}, runner}, nil
}

func (b blank) destroy() {
	b.supervisor.destroy()
	b.runner.destroy()
}
