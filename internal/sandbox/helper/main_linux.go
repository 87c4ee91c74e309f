package helper

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/supervisor"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// The roles, and how a helper finds out that it is one.
const (
	helperName = "writlet-sandbox" // argument 0; argument 1 is the role
	helperConn = 3                 // the helper's socket to the host

	RoleLauncher    = "launcher"
	RoleKeeper      = "keeper"
	RoleBasicKeeper = "basic-keeper"
	roleRunner      = "runner"
)

// runnerProcs are for the supervisor's receivers, the thread that forks, and all the rest.
const runnerProcs = supervisor.Receivers + 2

// init turns this process into a helper if it was started as one. It runs
// locked to the main thread, which matters: capabilities belong to threads.
func init() {
	if len(os.Args) != 2 || os.Args[0] != helperName {
		return
	}
	status := 0
	if err := runHelper(os.Args[1]); err != nil {
		status = 1
	}
	syscall.Exit(status) // os.Exit would run the host's exit hooks
}

func runHelper(role string) error {
	if os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		return unix.EPERM // anyone can start a set-id binary under any name
	}
	// What the host inherited without close-on-exec must go no further.
	if err := unix.CloseRange(helperConn, math.MaxInt32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return err
	}
	c, err := wire.NewConn(helperConn)
	if err != nil {
		return err
	}
	switch role {
	case RoleLauncher:
		return serveLauncher(c)
	case RoleKeeper:
		return serveKeeper(c)
	case RoleBasicKeeper:
		return serveBasicKeeper(c)
	case roleRunner:
		return serveRunner(c)
	}
	return unix.EINVAL
}

// Start runs this binary again, with sock as its socket to the host.
func Start(role string, sock int, sys *syscall.SysProcAttr) (pid int, h kernel.Pidfd, err error) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, -1, &os.PathError{Op: "open", Path: os.DevNull, Err: err}
	}
	defer kernel.CloseFDs(null)
	env := []string{"GOMAXPROCS=1"}
	if role == roleRunner { // each thread that waits in the kernel keeps its P
		env[0] = "GOMAXPROCS=" + strconv.Itoa(runnerProcs)
	}
	if libraries, ok := os.LookupEnv("LD_LIBRARY_PATH"); ok {
		env = append(env, "LD_LIBRARY_PATH="+libraries)
	}
	pidfd := -1
	sys.Setsid, sys.PidFD = true, &pidfd // away from the host's terminal and its signals
	pid, err = syscall.ForkExec(kernel.OwnProgram, []string{helperName, role}, &syscall.ProcAttr{
		Dir: "/", Env: env, Sys: sys,
		Files: []uintptr{uintptr(null), uintptr(null), uintptr(null), uintptr(sock)},
	})
	if err != nil {
		return 0, -1, fmt.Errorf("starting the sandbox's %s: %w", role, err)
	}
	return pid, kernel.Pidfd(pidfd), nil
}

// startForHost starts a helper on the socket that the host sent, and answers
// with its handle.
func startForHost(c *wire.Conn, role string, fds []int, sys *syscall.SysProcAttr) error {
	if len(fds) != 1 {
		kernel.CloseFDs(fds...)
		return wire.Reply(c, wire.Answer{}, unix.EINVAL)
	}
	pid, h, err := Start(role, fds[0], sys)
	kernel.CloseFDs(fds...)
	if err != nil {
		return wire.Reply(c, wire.Answer{}, err)
	}
	go kernel.Reap(pid)
	return wire.Reply(c, wire.Answer{}, nil, int(h))
}
