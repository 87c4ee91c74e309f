package wire

import (
	"syscall"
	"time"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/supervisor"
	"golang.org/x/sys/unix"
)

// A BasicSetup is what a runner without namespaces needs besides its rules.
type BasicSetup struct {
	Terminal bool     // open one before Landlock is in force
	Writable []string // where a command could replace a program
}

// Ended reports a command of which no process is left.
type Ended struct {
	Status       syscall.WaitStatus
	User, System time.Duration
	Passed       PassedLimit
	Terminated   bool
	Leftovers    []string
}

// A TermPlace is where the host is on its terminal.
type TermPlace uint8

// The places.
const (
	Foreground TermPlace = iota + 1
	Background
)

// A command runs only while its runner holds a lease from the host. A host that
// is stopped cannot see a token end or a limit pass, so its commands are frozen
// until it renews the lease.
const (
	LeaseTime   = time.Second
	RenewPeriod = LeaseTime / 4
)

// Monotonic reads the one clock that the host and its runners share.
func Monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every kernel has it
	return time.Duration(now.Nano())
}

// SampledLimits are held by looking at the command from time to time. Resource
// limits would bound each process and not their sum, and break runtimes that
// reserve far more memory than they use.
type SampledLimits struct {
	Processes int
	Memory    int64
}

// A PassedLimit is why a runner killed its command.
type PassedLimit uint8

// The limits.
const (
	PassedNone PassedLimit = iota
	PassedProcesses
	PassedMemory
	PassedLease
)

// A LookupRequest finds a program as a shell in Dir would.
type LookupRequest struct{ Name, Dir, Path string }

// A RunnerSetup is a runner's first message.
type RunnerSetup struct {
	Landlock kernel.Ruleset
	MaxPids  int // for the kernel to hold; zero for none
	HostPid  int
	Basic    *BasicSetup
	// Supervisor is nil where the kernel alone holds commands. Sockets is for that case.
	Supervisor *supervisor.Setup
	Sockets    kernel.SocketPolicy
}

// A RunnerRequest asks a runner for one thing.
type RunnerRequest struct {
	Lookup   *LookupRequest
	Terminal bool
	Start    *StartRequest // answered when it has started, at each stop or question, and when it has ended

	// These are for the command that is running, and are not answered.
	Lease     time.Duration // when its lease is to lapse, by [Monotonic]
	Move      TermPlace
	Signal    syscall.Signal
	Terminate bool
	Verdict   Verdict
}

// A Verdict answers a question.
type Verdict uint8

// The verdicts.
const (
	Yes Verdict = iota + 1
	No
)

// A StartRequest starts the program that was last looked up. If it is supervised, the
// last descriptor that comes with the request takes its record.
type StartRequest struct {
	Args, Env []string
	// Stdio indexes the descriptors that come with the request; -1 is /dev/null.
	Stdio [3]int
	// Place, unless zero, makes the first descriptor the controlling terminal.
	Place      TermPlace
	Lease      time.Duration
	Limits     SampledLimits
	Supervised supervisor.Command
}
