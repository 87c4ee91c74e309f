package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/capability"
)

const (
	statusNo    = 1
	statusUsage = 2

	// Those of "run" keep clear of its child's, as env(1) does.
	statusRunFailed = 125
	statusDenied    = 126
	statusMissing   = 127

	statusBrokenPipe = 128 + 13 // as a shell reports SIGPIPE
)

// errReported is a failure that the command has already explained.
var errReported = errors.New("failed")

// answeredNo ends a command whose output was that the answer is no.
var answeredNo = exit{statusNo, errReported}

// An exit is an error with the status to exit with.
type exit struct {
	status int
	err    error
}

func (e exit) Error() string { return e.err.Error() }
func (e exit) Unwrap() error { return e.err }

// runsChild annotates a command whose exit status is otherwise its child's.
const runsChild = "runs-child"

func exitStatus(cmd *cobra.Command, err error) int {
	if e, ok := errors.AsType[exit](err); ok {
		return e.status
	}
	switch {
	case err == nil:
		return 0
	case cmd.Annotations[runsChild] != "":
		return statusRunFailed
	case errors.Is(err, capability.ErrDenied):
		return statusNo
	default:
		return statusUsage
	}
}
