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
	Start    *startRequest // answered twice: when it has started, and ended
	Signal   syscall.Signal
}

// A startRequest starts the program that was last looked up.
type startRequest struct {
	Args, Env []string
	// Stdio indexes the descriptors that come with the request; -1 is /dev/null.
	Stdio    [3]int
	Terminal int // which of the three is the controlling terminal, or -1
	Limits   sampledLimits
}

// ended reports a command of which no process is left.
type ended struct {
	Status       syscall.WaitStatus
	User, System time.Duration
	Passed       passedLimit
}

type runner struct {
	conn    *conn
	program *program
	child   atomic.Int64 // its pid, while a command runs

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
			r.signal(request.Signal)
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

// signal reaches the command's process group, as a terminal's signals do.
func (r *runner) signal(sig syscall.Signal) {
	if pid := int(r.child.Load()); pid != 0 {
		_ = unix.Kill(-pid, sig) // it may just have ended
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
	r.child.Store(int64(pid))
	if err := reply(r.conn, answer{}, nil); err != nil {
		return err
	}
	go func() {
		end := waitFor(pid, request.Limits)
		r.child.Store(0)
		_ = reply(r.conn, answer{Ended: &end}, nil) // if the host is gone, serve finds out
	}()
	return nil
}

func (r *runner) fork(request startRequest, fds []int) (int, error) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer closeFDs(null)
	attr := &syscall.ProcAttr{
		Env: request.Env,
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: request.Terminal >= 0, Ctty: max(request.Terminal, 0)},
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

// waitFor reaps orphans until the command itself ends, then kills the rest.
func waitFor(pid int, limits sampledLimits) ended {
	stop := limits.watch(pid)
	var end ended
	for {
		var usage syscall.Rusage
		got, err := retry(func() (int, error) { return syscall.Wait4(-1, &end.Status, unix.WALL, &usage) })
		end.User += time.Duration(usage.Utime.Nano())
		end.System += time.Duration(usage.Stime.Nano())
		if err != nil {
			syscall.Exit(1) // the command is lost; whatever is left goes with the runner
		}
		if got == pid {
			break
		}
	}
	end.Passed = stop()
	killAll()
	return end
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
