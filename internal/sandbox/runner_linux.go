package sandbox

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A runnerSetup is a runner's first message.
type runnerSetup struct {
	Landlock ruleset
	MaxPids  int // for the kernel to hold; zero for none
	Basic    *basicSetup
}

// A runnerRequest asks a runner for one thing.
type runnerRequest struct {
	Lookup   *lookupRequest
	Terminal bool
	Trace    bool          // answered with a seccomp listener
	Start    *startRequest // answered when it has started, at each stop, and when it has ended

	// These are for the command that is running, and are not answered.
	Lease     time.Duration // when its lease is to lapse, by [monotonic]
	Move      place
	Signal    syscall.Signal
	Terminate bool
}

// A startRequest starts the program that was last looked up.
type startRequest struct {
	Args, Env []string
	// Stdio indexes the descriptors that come with the request; -1 is /dev/null.
	Stdio [3]int
	// Place, unless zero, makes standard input the controlling terminal.
	Place  place
	Lease  time.Duration
	Limits sampledLimits
}

type runner struct {
	conn    *conn
	program *program
	child   atomic.Pointer[child] // nil unless a command runs
	ctty    *controllingTerminal

	// These are set in the basic tier.
	terminal []int
	writable []string
}

func serveRunner(c *conn) error {
	setup, _, err := receive[runnerSetup](c)
	if err != nil {
		return err
	}
	r := &runner{conn: c}
	confine := func() error { return errors.Join(dropCaps(), setup.Landlock.enforce()) }
	switch {
	case setup.Basic != nil:
		err, confine = r.enterBasic(&setup), func() error { return confineBasic(setup) }
	case os.Getpid() != 1:
		err = unix.EINVAL // its mounts would be the host's
	default:
		err = enterSpace(setup)
	}
	if err != nil {
		return errors.Join(err, reply(c, answer{}, err))
	}
	// Commands share the Landlock domain of the thread that starts them. If that
	// is not the main thread, they cannot signal the runner.
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := confine()
		if err = errors.Join(err, reply(c, answer{}, err)); err == nil {
			err = r.serve()
		}
		result <- err
	}()
	return <-result
}

// enterSpace leaves the host's file system for good, and gives up the right to
// mount.
func enterSpace(setup runnerSetup) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return os.NewSyscallError("following the supervisor's mounts", err)
	}
	const procFlags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := unix.Mount("proc", stage+"/proc", "proc", procFlags, ""); err != nil {
		return os.NewSyscallError("mounting /proc, which a container that masks parts of its own forbids", err)
	}
	for _, step := range []struct {
		name string
		do   func() error
	}{
		{"limiting processes", func() error { return limitPids(stage+"/proc", setup.MaxPids) }},
		{"making /proc read-only", func() error {
			return unix.MountSetattr(unix.AT_FDCWD, stage+"/proc", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		}},
		{"entering the new root", func() error { return unix.Chdir(stage) }},
		{"pivot_root", func() error { return unix.PivotRoot(".", ".") }},
		{"leaving the old root", func() error { return unix.Unmount(".", unix.MNT_DETACH) }},
		// This keeps commands out of the runner's memory and descriptors.
		{"refusing tracers", func() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }},
		{"dropping capabilities", dropCaps},
		{"filtering system calls", filterSyscalls},
	} {
		if err := step.do(); err != nil {
			return os.NewSyscallError(step.name, err)
		}
	}
	return nil
}

func (r *runner) serve() error {
	for {
		request, fds, err := receive[runnerRequest](r.conn)
		switch {
		case err != nil:
		case request.Lookup != nil:
			err = r.lookup(*request.Lookup)
		case request.Terminal:
			err = r.giveTerminal()
		case request.Trace:
			listener, traceErr := traceSyscalls()
			err = replyFD(r.conn, listener, traceErr)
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
		ends, err = openTerminal()
	}
	return reply(r.conn, answer{}, err, ends...)
}

func (r *runner) lookup(request lookupRequest) error {
	r.program.close()
	var err error
	if r.program, err = findProgram(request); err != nil {
		return reply(r.conn, answer{}, err)
	}
	return send(r.conn, answer{Paths: []string{r.program.path, r.program.real}}, r.program.fd)
}

// control acts on the command, unless that has just ended.
func (r *runner) control(request runnerRequest) {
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

func (r *runner) start(request startRequest, fds []int) error {
	pid, err := r.fork(request, fds)
	closeFDs(fds...)
	r.program.close()
	r.program = nil
	if err != nil {
		killAll()
		return reply(r.conn, answer{}, err)
	}
	if r.ctty != nil {
		r.ctty.started(pid)
	}
	// If the host is gone when an answer is sent, serve finds out.
	c := &child{pid: pid, onStop: func(sig syscall.Signal) { _ = reply(r.conn, answer{Stopped: sig}, nil) }}
	c.renew(request.Lease)
	r.child.Store(c)
	if err := reply(r.conn, answer{}, nil); err != nil {
		return err
	}
	go func() {
		end := c.wait(request.Limits)
		r.child.Store(nil)
		_ = reply(r.conn, answer{Ended: &end}, nil)
	}()
	return nil
}

func (r *runner) fork(request startRequest, fds []int) (int, error) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer closeFDs(null)
	attr := &syscall.ProcAttr{Env: request.Env, Sys: &syscall.SysProcAttr{Setpgid: true}}
	if request.Place != 0 {
		if r.ctty, err = takeTerminal(fds[request.Stdio[0]]); err != nil {
			return 0, err
		}
		attr.Sys.Foreground, attr.Sys.Ctty = request.Place == foreground, r.ctty.fd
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

// openTerminal returns the master and slave of a new terminal of the space.
func openTerminal() ([]int, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return nil, os.NewSyscallError("opening a terminal", err)
	}
	if err = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err == nil {
		slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
		if errno == 0 {
			return []int{master, int(slave)}, nil
		}
		err = errno
	}
	closeFDs(master)
	return nil, os.NewSyscallError("opening a terminal", err)
}
