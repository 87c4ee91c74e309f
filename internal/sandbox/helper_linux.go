package sandbox

import (
	"fmt"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	helperName = "writlet-sandbox" // argument 0; argument 1 is the role
	helperConn = 3                 // the helper's socket to the host

	roleLauncher   = "launcher"
	roleSupervisor = "supervisor"
	roleKeeper     = "keeper"
	roleRunner     = "runner"
)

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
	c, err := newConn(helperConn)
	if err != nil {
		return err
	}
	switch role {
	case roleLauncher:
		return serveLauncher(c)
	case roleSupervisor:
		return serveSupervisor(c)
	case roleKeeper:
		return serveKeeper(c)
	case roleRunner:
		return serveRunner(c)
	}
	return unix.EINVAL
}

// startHelper runs this binary again, with sock as its socket to the host.
func startHelper(role string, sock int, sys *syscall.SysProcAttr) (pid int, h handle, err error) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, -1, &os.PathError{Op: "open", Path: os.DevNull, Err: err}
	}
	defer closeFDs(null)
	env := []string{"GOMAXPROCS=1"}
	if libraries, ok := os.LookupEnv("LD_LIBRARY_PATH"); ok {
		env = append(env, "LD_LIBRARY_PATH="+libraries)
	}
	pidfd := -1
	sys.Setsid, sys.PidFD = true, &pidfd // away from the host's terminal and its signals
	pid, err = syscall.ForkExec("/proc/self/exe", []string{helperName, role}, &syscall.ProcAttr{
		Dir: "/", Env: env, Sys: sys,
		Files: []uintptr{uintptr(null), uintptr(null), uintptr(null), uintptr(sock)},
	})
	if err != nil {
		return 0, -1, fmt.Errorf("starting the sandbox's %s: %w", role, err)
	}
	return pid, handle(pidfd), nil
}

// startForHost starts a helper on the socket that the host sent, and answers
// with its handle.
func startForHost(c *conn, role string, fds []int, sys *syscall.SysProcAttr) error {
	if len(fds) != 1 {
		closeFDs(fds...)
		return reply(c, answer{}, unix.EINVAL)
	}
	pid, h, err := startHelper(role, fds[0], sys)
	closeFDs(fds...)
	if err != nil {
		return reply(c, answer{}, err)
	}
	go reap(pid)
	return reply(c, answer{}, nil, int(h))
}

func reap(pid int) {
	_, _ = retry(func() (int, error) { return unix.Wait4(pid, nil, 0, nil) })
}

// A handle is a pidfd: it never comes to mean another process.
type handle int

// kill does not wait. It can fail only if the process is gone already.
func (h handle) kill() { _ = unix.PidfdSendSignal(int(h), unix.SIGKILL, nil, 0) }

// destroy kills the process and waits for it. Pid 1 of a namespace is the last
// of that namespace to go.
func (h handle) destroy() {
	h.kill()
	h.await()
}

// await waits for the process to end, and gives up the handle.
func (h handle) await() {
	_, _ = retry(func() (int, error) { return unix.Poll([]unix.PollFd{{Fd: int32(h), Events: unix.POLLIN}}, -1) })
	closeFDs(int(h))
}

// A helper is the host's hold on one helper process.
type helper struct {
	conn   *conn
	handle handle
	pid    int // if it is the host's own child, for the host to reap
}

// startChild starts a helper as a child of the host.
func startChild(role string, sys *syscall.SysProcAttr) (*helper, error) {
	var pid int
	child, err := requestHelper(func(sock int) (h handle, err error) {
		pid, h, err = startHelper(role, sock, sys)
		return h, err
	})
	if err == nil {
		child.pid = pid
	}
	return child, err
}

// requestHelper gets a new helper from start, which is given its socket.
func requestHelper(start func(sock int) (handle, error)) (*helper, error) {
	c, sock, err := connPair()
	if err != nil {
		return nil, err
	}
	defer closeFDs(sock)
	h, err := start(sock)
	if err != nil {
		c.close()
		return nil, err
	}
	return &helper{conn: c, handle: h}, nil
}

func (h *helper) destroy() {
	h.handle.destroy()
	h.conn.close()
	if h.pid != 0 {
		reap(h.pid)
	}
}
