package helper

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

type runner struct {
	conn    *wire.Conn
	program *program
	child   atomic.Pointer[child] // nil unless a command runs
	ctty    *controllingTerminal

	// These are set in the basic tier.
	terminal []int
	writable []string
}

func serveRunner(c *wire.Conn) error {
	setup, _, err := wire.Receive[wire.RunnerSetup](c)
	if err != nil {
		return err
	}
	r := &runner{conn: c}
	confine := func() error { return errors.Join(kernel.DropCaps(), setup.Landlock.Enforce()) }
	switch {
	case setup.Basic != nil:
		err, confine = r.enterBasic(&setup), func() error { return confineBasic(setup) }
	case os.Getpid() != 1:
		err = unix.EINVAL // its mounts would be the host's
	default:
		err = enterSpace(setup)
	}
	if err != nil {
		return errors.Join(err, wire.Reply(c, wire.Answer{}, err))
	}
	// Commands share the Landlock domain of the thread that starts them. If that
	// is not the main thread, they cannot signal the runner.
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := confine()
		if err = errors.Join(err, wire.Reply(c, wire.Answer{}, err)); err == nil {
			err = r.serve()
		}
		result <- err
	}()
	return <-result
}

// enterSpace leaves the host's file system for good, and gives up the right to
// mount.
func enterSpace(setup wire.RunnerSetup) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return os.NewSyscallError("following the keeper's mounts", err)
	}
	const procFlags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := unix.Mount("proc", newRootAt+"/proc", "proc", procFlags, ""); err != nil {
		return os.NewSyscallError("mounting /proc, which a container that masks parts of its own forbids", err)
	}
	for _, step := range []struct {
		name string
		do   func() error
	}{
		{"limiting processes", func() error { return limitPids(newRootAt+"/proc", setup.MaxPids) }},
		{"making /proc read-only", func() error {
			return unix.MountSetattr(unix.AT_FDCWD, newRootAt+"/proc", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		}},
		{"entering the new root", func() error { return unix.Chdir(newRootAt) }},
		{"pivot_root", func() error { return unix.PivotRoot(".", ".") }},
		{"leaving the old root", func() error { return unix.Unmount(".", unix.MNT_DETACH) }},
		// This keeps commands out of the runner's memory and descriptors.
		{"refusing tracers", func() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }},
		{"dropping capabilities", kernel.DropCaps},
		{"filtering system calls", kernel.FilterSyscalls},
	} {
		if err := step.do(); err != nil {
			return os.NewSyscallError(step.name, err)
		}
	}
	return nil
}

func (r *runner) serve() error {
	for {
		request, fds, err := wire.Receive[wire.RunnerRequest](r.conn)
		switch {
		case err != nil:
		case request.Lookup != nil:
			err = r.lookup(*request.Lookup)
		case request.Terminal:
			err = r.giveTerminal()
		case request.Trace:
			listener, traceErr := kernel.TraceSyscalls()
			err = wire.ReplyFD(r.conn, listener, traceErr)
		case request.Start != nil:
			err = r.start(*request.Start, fds)
		default:
			r.control(request)
		}
		if err != nil {
			return err
		}
	}
}

func (r *runner) giveTerminal() (err error) {
	ends := r.terminal
	if r.terminal = nil; ends == nil {
		ends, err = kernel.OpenTerminal()
	}
	return wire.Reply(r.conn, wire.Answer{}, err, ends...)
}

func (r *runner) lookup(request wire.LookupRequest) error {
	r.program.close()
	var err error
	if r.program, err = findProgram(request); err != nil {
		return wire.Reply(r.conn, wire.Answer{}, err)
	}
	return wire.Send(r.conn, wire.Answer{Paths: []string{r.program.path, r.program.real}}, r.program.fd)
}

// control acts on the command, unless that has just ended.
func (r *runner) control(request wire.RunnerRequest) {
	switch c := r.child.Load(); {
	case c == nil:
	case request.Lease != 0:
		c.renew(request.Lease)
	case request.Move != 0:
		r.ctty.move(request.Move)
	case request.Terminate:
		go c.terminate() // this thread's opens may be traced
	default:
		c.signal(request.Signal)
	}
}

func (r *runner) start(request wire.StartRequest, fds []int) error {
	pid, err := r.fork(request, fds)
	kernel.CloseFDs(fds...)
	r.program.close()
	r.program = nil
	if err != nil {
		kernel.KillAll()
		return wire.Reply(r.conn, wire.Answer{}, err)
	}
	if r.ctty != nil {
		r.ctty.started(pid)
	}
	// If the host is gone when an answer is sent, serve finds out.
	c := &child{pid: pid, onStop: func(sig syscall.Signal) { _ = wire.Reply(r.conn, wire.Answer{Stopped: sig}, nil) }}
	c.renew(request.Lease)
	r.child.Store(c)
	if err := wire.Reply(r.conn, wire.Answer{}, nil); err != nil {
		return err
	}
	go func() {
		end := c.wait(request.Limits)
		r.child.Store(nil)
		_ = wire.Reply(r.conn, wire.Answer{Ended: &end}, nil)
	}()
	return nil
}

func (r *runner) fork(request wire.StartRequest, fds []int) (int, error) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer kernel.CloseFDs(null)
	attr := &syscall.ProcAttr{Env: request.Env, Sys: &syscall.SysProcAttr{Setpgid: true}}
	if request.Place != 0 {
		if r.ctty, err = takeTerminal(fds[request.Stdio[0]]); err != nil {
			return 0, err
		}
		attr.Sys.Foreground, attr.Sys.Ctty = request.Place == wire.Foreground, r.ctty.fd
	}
	for _, i := range request.Stdio {
		fd := null
		if i >= 0 {
			fd = fds[i]
		}
		attr.Files = append(attr.Files, uintptr(fd))
	}
	return r.program.start(request.Args, attr, r.writable)
}
