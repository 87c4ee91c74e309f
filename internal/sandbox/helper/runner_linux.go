package helper

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/supervisor"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

type runner struct {
	conn       *wire.Conn
	starter    thread                 // confined as commands are
	supervisor *supervisor.Supervisor // nil where the kernel alone holds commands
	program    *program
	child      atomic.Pointer[child] // nil unless a command runs
	ctty       *controllingTerminal

	// These are set where there are no namespaces.
	terminal []int
	writable []string
}

func serveRunner(c *wire.Conn) error {
	setup, _, err := wire.Receive[wire.RunnerSetup](c)
	if err != nil {
		return err
	}
	r := &runner{conn: c}
	err = r.enter(setup)
	if err := errors.Join(err, wire.Reply(c, wire.Answer{}, err)); err != nil {
		return err
	}
	return r.serve()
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
	if err == nil && r.supervisor != nil {
		err = r.supervisor.AddTerminal(ends[0])
	}
	return wire.Reply(r.conn, wire.Answer{}, err, ends...)
}

func (r *runner) lookup(request wire.LookupRequest) error {
	r.program.close()
	find := func() (err error) {
		r.program, err = findProgram(request)
		return err
	}
	var err error
	if r.supervisor == nil {
		err = r.starter.do(find)
	} else {
		err = find() // a supervised runner is confined as a whole
	}
	if err != nil {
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
		c.terminate()
	case request.Verdict != 0:
		c.verdicts <- request.Verdict
	default:
		c.signal(request.Signal)
	}
}

func (r *runner) start(request wire.StartRequest, fds []int) error {
	// If the host is gone when an answer is sent, serve finds out.
	c := &child{verdicts: make(chan wire.Verdict, 1)}
	c.onStop = func(sig syscall.Signal) { _ = wire.Reply(r.conn, wire.Answer{Stopped: sig}, nil) }
	announced := make(chan struct{})
	endSupervision := func() {}
	if r.supervisor != nil {
		last := len(fds) - 1
		endSupervision = r.supervisor.Begin(request.Supervised, fds[last], func(q supervisor.Question) bool {
			<-announced
			return wire.Reply(r.conn, wire.Answer{Question: &q}, nil) == nil && <-c.verdicts == wire.Yes
		})
		fds = fds[:last]
	}
	var err error
	c.pid, err = r.fork(request, fds)
	kernel.CloseFDs(fds...)
	r.program.close()
	r.program = nil
	if err != nil {
		kernel.KillAll()
		endSupervision()
		return wire.Reply(r.conn, wire.Answer{}, err)
	}
	if r.ctty != nil {
		r.ctty.started(c.pid)
	}
	c.renew(request.Lease)
	r.child.Store(c)
	if err := wire.Reply(r.conn, wire.Answer{}, nil); err != nil {
		return err
	}
	close(announced)
	go func() {
		end := c.wait(request.Limits)
		_ = wire.Reply(r.conn, wire.Answer{Gone: true}, nil) // so that a question to a person is dropped
		endSupervision()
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
		if r.ctty, err = takeTerminal(fds[0]); err != nil {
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
	start := func() (int, error) { return r.program.start(request.Args, attr, r.writable) }
	var pid int
	err = r.starter.do(func() (err error) {
		if r.supervisor == nil {
			pid, err = start()
		} else {
			pid, err = r.supervisor.Fork(start)
		}
		return err
	})
	return pid, err
}
