package sandbox

import (
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// Suspend does what Ctrl-Z would if the host were the command: it sends the
// command SIGTSTP and, once that has stopped, stops the host. Continuing the host
// continues the command. If the command has ended, the host stops at once.
func (p *Process) Suspend() {
	p.suspending.Store(true)
	if p.Signal(unix.SIGTSTP) != nil {
		stopHost(unix.SIGTSTP, false)
	}
}

// followStop stops the host along with its command, so that the user's shell sees
// the job stop, and continues the command when the host is continued.
func (p *Process) followStop(sig syscall.Signal) {
	asked := p.suspending.Swap(false)
	if !asked && !p.stdio.screen.hasKeyboard() {
		return // the command is no part of the terminal's job
	}
	// One that wants the terminal need only be given it, if the host has it by now.
	if !wantsTerminal(sig) || !p.stdio.screen.update(false) {
		// The host's terminal has signalled nobody, unless that is why the host asked.
		p.stopWith(sig, !asked)
	}
	if p.renew() {
		_ = p.Signal(unix.SIGCONT) // it may have been killed meanwhile
	}
}

func wantsTerminal(sig syscall.Signal) bool { return sig == unix.SIGTTIN || sig == unix.SIGTTOU }

// stopWith stops the host, with its terminal as it was found.
func (p *Process) stopWith(sig syscall.Signal, wholeGroup bool) {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)

	screen := p.stdio.screen
	p.stdio.flushScreen()
	screen.lend(func() { stopHost(sig, wholeGroup) })
	switch {
	case !screen.hasKeyboard() || screen.update(false):
	case !arrivesWithin(continued, time.Second) && wantsTerminal(sig):
		// The host's shell has gone, so nobody can ever give the command the terminal.
		_ = p.Signal(unix.SIGHUP)
	default:
		// A shell's kill sends SIGTERM and then SIGCONT. The host has to pass the first
		// on before the command asks for the terminal, and so stops them both again.
		time.Sleep(wire.RenewPeriod)
	}
}

// stopping is held while a stop signal has its default action.
var stopping sync.Mutex

// stopHost stops this process, or its whole group, as a terminal would with sig.
// It returns when it is continued, or at once if it has no shell to do that.
func stopHost(sig syscall.Signal, wholeGroup bool) {
	if sig == unix.SIGSTOP {
		sig = unix.SIGTSTP // SIGSTOP would stop it even with no shell
	}
	stopping.Lock()
	defer stopping.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Once os/signal has caught a signal, it cannot give it its default action back.
	defer setAction(sig, setAction(sig, action{}))
	// Both are sent before either acts, so that one SIGCONT undoes both.
	defer block(sig)()
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig) // a process may always signal itself
	if wholeGroup {
		_ = unix.Kill(0, sig)
	}
}

// An action has room for the kernel's struct sigaction. Zero is the default action.
type action [4]uint64

func setAction(sig syscall.Signal, a action) (old action) {
	const sigsetSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, // it fails only for a bad argument
		uintptr(sig), uintptr(unsafe.Pointer(&a)), uintptr(unsafe.Pointer(&old)), sigsetSize, 0, 0)
	return old
}

// block holds sig back from the calling thread, which must be locked.
func block(sig syscall.Signal) (unblock func()) {
	var set, old unix.Sigset_t
	set.Val[0] = 1 << (sig - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &set, &old) // it fails only for a bad argument
	return func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil) }
}
