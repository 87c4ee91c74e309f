package sandbox

import (
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/sandbox/supervisor"
	"github.com/writlet/writlet/internal/sandbox/wire"
)

// supervise completes a request, and returns the descriptor of the command's record. That
// is a file, and not a message, so that it outlasts a runner that is killed.
func (p *Process) supervise(request *wire.StartRequest) (record []int, err error) {
	s := p.space
	if s.plan.Rules == nil {
		return nil, nil
	}
	s.mu.Lock()
	request.Supervised = supervisor.Command{Served: maps.Clone(s.served)}
	s.mu.Unlock()
	if s.plan.Rules.Undo != "" {
		request.Supervised.Call = p.command.Call()
	}
	fd, err := unix.MemfdCreate("record", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	p.record = os.NewFile(uintptr(fd), "record")
	return []int{fd}, nil
}

// follow attends to a runner until it says how its command ended, or has gone.
func (p *Process) follow(c *wire.Conn) (wire.Answer, error) {
	running, cancel := context.WithCancel(context.Background())
	var answering sync.WaitGroup
	defer answering.Wait()
	defer cancel()
	for {
		switch a, _, err := wire.Await(c, 0); {
		case a.Stopped != 0:
			p.followStop(a.Stopped)
		case a.Gone:
			cancel()
		case a.Question != nil:
			answering.Go(func() {
				verdict := wire.No
				if p.answer(running, a.Question) {
					verdict = wire.Yes
				}
				_ = p.tell(wire.RunnerRequest{Verdict: verdict}) // it may have been killed
			})
		default:
			return a, err
		}
	}
}

func (p *Process) answer(ctx context.Context, q *supervisor.Question) bool {
	c := &p.command
	switch {
	case q.Keys:
		return p.stdio.giveKeys()
	case q.Supply != "":
		return c.Supply != nil && c.Supply(q.Supply)
	case q.Tell != nil:
		return c.Tell != nil && c.Tell(q.Tell)
	case q.Approve != nil:
		return c.Approve != nil && c.Approve(ctx, q.Approve)
	case q.HasRoom:
		return c.HasRoom != nil && c.HasRoom()
	case q.IsAlive > 0:
		return !errors.Is(unix.Kill(q.IsAlive, 0), unix.ESRCH)
	}
	return c.Charge != nil && c.Charge(q.Charge)
}

func (p *Process) readReport() (supervisor.Report, error) {
	if p.record == nil {
		return supervisor.Report{}, nil
	}
	defer func() { _ = p.record.Close() }()
	record, err := io.ReadAll(io.NewSectionReader(p.record, 0, math.MaxInt64))
	return supervisor.ReadReport(record), err
}
