//go:build !linux

package sandbox

import (
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"syscall"
)

var errSystem = fmt.Errorf("%w: the sandbox needs Linux, and this is %s; use a Linux container or virtual machine",
	ErrUnavailable, runtime.GOOS)

// A Space exists only on Linux.
type Space struct{}

// A Process exists only on Linux.
type Process struct{}

// Supported refuses.
func Supported() error { return errSystem }

// Probe refuses.
func Probe() error { return errSystem }

// Try refuses.
func Try(Plan) (Features, error) { return Features{}, errSystem }

// Open refuses.
func Open(Plan) (*Space, error) { return nil, errSystem }

// Dial refuses.
func (*Space) Dial(netip.AddrPort) (*net.TCPConn, error) { return nil, errSystem }

// Start refuses.
func (*Space) Start(Command) (*Process, error) { return nil, errSystem }

// Listen refuses.
func (*Space) Listen(netip.AddrPort) (net.Listener, error) { return nil, errSystem }

// LandlockABI returns zero.
func (*Space) LandlockABI() int { return 0 }

// Gaps returns nothing.
func (*Space) Gaps() []string { return nil }

// Close does nothing.
func (*Space) Close() error { return nil }

// Wait refuses.
func (*Process) Wait() (Exit, error) { return Exit{}, errSystem }

// Signal refuses.
func (*Process) Signal(syscall.Signal) error { return errSystem }

// Terminate refuses.
func (*Process) Terminate() error { return errSystem }

// Require does nothing.
func (*Process) Require(func() error) {}

// Suspend does nothing.
func (*Process) Suspend() {}

// Kill does nothing.
func (*Process) Kill() {}

// An Opening is a space that is on its way, of which there are none here.
type Opening struct{}

// Prepare has nothing to do.
func Prepare(*Basic) *Opening { return new(Opening) }

// Abandon has nothing to do.
func (*Opening) Abandon() {}

// Open is the function [Open].
func (*Opening) Open(plan Plan) (*Space, error) { return Open(plan) }
