package sandbox

import (
	"context"
	"io"
	"syscall"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/sandbox/supervisor"
	"github.com/writlet/writlet/internal/undo"
)

// A Command is one program to run in a space.
type Command struct {
	// Args[0] names the program. It is looked for in the space, on Env's PATH.
	Args []string
	Env  []string
	Dir  string

	// The command never holds these, even when they are files: it gets pipes,
	// or a terminal of its own in place of a terminal. Nil is /dev/null.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// MayPrompt lets a command whose input is piped have the keys, by opening /dev/tty.
	// It takes rules, since only a supervisor sees that.
	MayPrompt bool

	// Observe, if set, sees each piece of output first, and returns how much of
	// it to pass on. Stream 2 is seen as 1 when both go to the same place.
	Observe func(stream int, data []byte) int

	// Check, if set, is shown the program before it starts, and may refuse it.
	Check func(Program) error

	// Limits on the command and all that it starts. Zero is no limit.
	MaxProcesses int // threads count too
	MaxMemory    int64

	// Tell is asked before an effect that the rules tell of.
	Tell func(effects []capability.Effect) bool
	// Approve is asked before a change that the rules ask about, and Charge whenever usage
	// that they count has grown or shrunk. Nil says no. ctx ends with the command's processes.
	Approve func(ctx context.Context, effects []capability.Effect) bool
	Charge  func(supervisor.Usage) bool
	// HasRoom is asked, if they count, before a file is first opened for writing.
	HasRoom func() bool

	// Supply is asked to make a file in the folder that the rules name, and reports whether
	// it has. The command chooses the name. Nil says no.
	Supply func(name string) bool

	// Call, if the rules keep old files, names the command among them. It is asked after Check.
	Call func() undo.Call

	// Ports are the TCP ports that it may connect to, with neither namespaces nor rules.
	Ports []uint16
	// Trace has the report list programs, toolchains and folders too.
	Trace bool
}

// A Program is the executable that a command is about to start.
type Program struct {
	Path   string // as found on PATH
	Real   string // with links resolved
	SHA256 [32]byte
}

// An Exit says how a command ended, and what happened while it ran.
type Exit struct {
	Code         int            // -1 if a signal ended it
	Signal       syscall.Signal // zero if none did
	User, System time.Duration

	Processes, Memory Limit

	// Terminated says that [Process.Terminate] found the command itself running.
	Terminated bool
	// Leftovers names the programs that outlasted the command and had to be ended,
	// each once.
	Leftovers []string
	// OutputCut says that a writer was stuck when the command was killed, and did
	// not get all of the output.
	OutputCut bool
	// Written is what a budget counts of a command that was killed before its last Charge.
	Written int64

	// Report is empty if the plan has no rules.
	supervisor.Report
}

// A Limit says how one of a command's limits was held.
type Limit struct {
	How    string // empty if there was no limit
	Killed bool   // the command was killed for passing it
}

// Features are what a tier has on this machine.
type Features struct {
	LandlockABI       int
	Processes, Memory string // how those limits are held
}
