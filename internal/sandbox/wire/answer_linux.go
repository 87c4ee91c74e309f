package wire

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/supervisor"
)

// ReplyFD answers with a descriptor, which it gives away, or else with err.
func ReplyFD(c *Conn, fd int, err error) error {
	if err != nil {
		return Reply(c, Answer{}, err)
	}
	return Reply(c, Answer{}, nil, fd)
}

// causes are the errors that keep their identity across a Conn.
var causes = []error{ErrNoMounts, ErrNoOverlay, supervisor.ErrUnavailable}

// A failure is an error as it crosses a Conn.
type failure struct {
	Text   string
	Errno  syscall.Errno
	Causes []int // indexes in causes
}

func failureOf(err error) *failure {
	f := &failure{Text: err.Error()}
	errors.As(err, &f.Errno)
	for i, cause := range causes {
		if errors.Is(err, cause) {
			f.Causes = append(f.Causes, i)
		}
	}
	return f
}

func (f *failure) Error() string { return f.Text }
func (f *failure) Unwrap() error { return f.Errno }

func (f *failure) Is(target error) bool {
	return slices.Contains(f.Causes, slices.Index(causes, target))
}

// An Answer is a helper's reply to one request.
type Answer struct {
	Failure *failure
	Lookup  *LookupError
	Swap    *SwapError
	Paths   []string
	// These are about the command that is running.
	Stopped  syscall.Signal
	Question *supervisor.Question
	Gone     bool // none of its processes is left, though a last question may come
	Ended    *Ended
}

// Reply sends an answer and gives away fds.
func Reply(c *Conn, a Answer, err error, fds ...int) error {
	defer kernel.CloseFDs(fds...)
	if err != nil && !errors.As(err, &a.Lookup) && !errors.As(err, &a.Swap) {
		a.Failure = failureOf(err)
	}
	return Send(c, a, fds...)
}

// Await reads an answer that comes with wantFDs descriptors.
func Await(c *Conn, wantFDs int) (Answer, []int, error) {
	a, fds, err := Receive[Answer](c)
	switch {
	case err != nil:
	case a.Lookup != nil:
		err = a.Lookup
	case a.Swap != nil:
		err = a.Swap
	case a.Failure != nil:
		err = a.Failure
	case len(fds) != wantFDs:
		err = fmt.Errorf("a sandbox helper sent %d descriptors, not %d", len(fds), wantFDs)
	default:
		return a, fds, nil
	}
	kernel.CloseFDs(fds...)
	return Answer{}, nil, err
}

// Call sends a request and awaits its answer.
func Call[T any](c *Conn, request T, wantFDs int, fds ...int) (Answer, []int, error) {
	if err := Send(c, request, fds...); err != nil {
		return Answer{}, nil, err
	}
	return Await(c, wantFDs)
}
