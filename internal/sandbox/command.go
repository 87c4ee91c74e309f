package sandbox

import (
	"io"
	"syscall"
	"time"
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

	// Observe, if set, sees each piece of output first, and returns how much of
	// it to pass on. Stream 2 is seen as 1 when both go to the same place.
	Observe func(stream int, data []byte) int

	// Check, if set, is shown the program before it starts, and may refuse it.
	Check func(Program) error

	// Limits on the command and all that it starts. Zero is no limit.
	MaxProcesses int // threads count too
	MaxMemory    int64

	// Ports are the TCP ports that it may connect to, in the basic tier.
	Ports []uint16
	// Trace asks for [Exit.Used].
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

	// Changed lists the paths in writable mounts that changed while the command
	// ran, whoever changed them. With ChangedMore, the list is not complete.
	Changed     []string
	ChangedMore bool
	// Restored lists the protected paths that the host had replaced or added,
	// and that were protected anew before or during the command.
	Restored    []string
	Quarantined []Quarantined

	// Used lists what a traced command did with files, each once. With UsedMore,
	// the list is not complete.
	Used     []Use
	UsedMore bool
}

// A Use is one thing that a command tried with a file that existed, or that it
// could have made. The path is as the command sees it, with links resolved.
type Use struct {
	Verb  Verb
	Path  string
	IsDir bool
}

// A Verb is a way to use a file.
type Verb uint8

// The verbs.
const (
	Read Verb = iota
	Write
	Delete
	Run
)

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
