package exectool

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
)

// OpenTmp opens a regular file that the task's commands left in their private temporary folder,
// by the absolute path that they know. No grant is needed, as none is for their output. For any
// other path, a symlink included, the error matches [fs.ErrNotExist].
func (r *Runner) OpenTmp(ctx context.Context, name string) (*os.File, error) {
	return fromSandbox(ctx, r, fs.ErrNotExist, func(s *confinement) (*os.File, error) { return s.space.OpenTmp(name) })
}

var errNoServer = errors.New("no command of this task listens on that port of a private loopback")

// DialOwn connects to a port on the private loopback of the task's commands, which needs no grant.
// Without namespaces there is no such loopback, and it fails.
func (r *Runner) DialOwn(ctx context.Context, port uint16) (net.Conn, error) {
	return fromSandbox(ctx, r, errNoServer, func(s *confinement) (net.Conn, error) {
		for _, ip := range loopbacks {
			if conn, err := s.space.Dial(netip.AddrPortFrom(ip, port)); err == nil {
				return conn, nil
			}
		}
		return nil, errNoServer
	})
}

// fromSandbox tries get on the sandbox of each link that the task has held, the newest first.
func fromSandbox[T any](ctx context.Context, r *Runner, absent error, get func(*confinement) (T, error)) (T, error) {
	var none T
	r.mu.Lock()
	tasks := r.tenantsOf(ctx)
	r.mu.Unlock()
	if len(tasks) == 0 {
		return none, absent
	}
	if _, err := r.guard.Effects(ctx); err != nil {
		return none, err
	}
	for _, t := range slices.Backward(tasks) {
		t.building.Lock()
		found, err := none, absent
		if t.sandbox != nil {
			found, err = get(t.sandbox)
		}
		t.building.Unlock()
		if err == nil {
			return found, nil
		}
	}
	return none, absent
}
