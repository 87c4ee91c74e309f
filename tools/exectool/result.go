package exectool

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/sandbox"
)

// A Result is how a command ended, and what happened while it ran.
type Result struct {
	// ExitCode is -1 if Signal ended the command.
	ExitCode int
	Signal   syscall.Signal
	// Program is the real path of what was started, and Digest is as in the log.
	Program, Digest string
	// The processor times are zero for a command that was killed from outside.
	Duration, UserTime, SystemTime time.Duration

	// Leftovers names up to 16 programs that the command left running, and that were
	// ended because they did not finish in time. Their work may be incomplete.
	Leftovers []string

	// Limits are those that were in force.
	Limits []Limit
	// Denials are what the command was refused, once for each cause, whatever its status.
	// For a failed command they also have the hosts and paths in its error messages that
	// the token does not allow, since not every look for one is seen.
	Denials []*capability.Denial
	// ReadOnly lists the write grants that the command could only read.
	ReadOnly []string

	// Changed lists the paths that the command made, changed or removed. With ChangedMore,
	// there may be others.
	Changed     []string
	ChangedMore bool

	// Gaps names the accepted gaps that the command ran with.
	Gaps []string
	// Effects are the program and the files that it read. With [Cmd.Trace] they are all
	// that was read, listed, written, removed or run. With EffectsMore, there may be others.
	Effects     []capability.Effect
	EffectsMore bool

	traced  bool
	changes []capability.Effect
	hint    string   // at a remedy that is no grant
	lost    error    // why a job's staged changes were not kept
	ofUndo  []string // notes on what was undone, or cannot be
	omitted []string // notes on what of the user's the command did without
}

// A Limit is one bound on a command, and how it was enforced.
type Limit struct {
	Name  string // time, output, processes, memory or tmp
	Value string
	How   string
	// Killed says that the command was killed for reaching it. A limit that the
	// kernel holds makes a call fail instead.
	Killed bool
}

// Status returns the exit status as a shell gives it: 128 plus the number of a signal.
func (r *Result) Status() int {
	if r.Signal != 0 {
		return 128 + int(r.Signal)
	}
	return r.ExitCode
}

// Notes returns, for a person or a model, what the sandbox has to add to the
// command's own output. It is usually empty.
func (r *Result) Notes() []string {
	var notes []string
	for _, l := range r.Limits {
		if l.Killed {
			notes = append(notes, fmt.Sprintf("killed at its %s limit of %s", l.Name, l.Value))
		}
	}
	if len(r.Leftovers) > 0 {
		notes = append(notes, r.leftoverNote())
	}
	for _, d := range r.Denials {
		notes = append(notes, d.Error())
	}
	if len(r.ReadOnly) > 0 {
		notes = append(notes, fmt.Sprintf("%q could only be read: %s", r.ReadOnly, readOnlyRule))
	}
	if r.lost != nil {
		notes = append(notes, r.lost.Error())
	}
	notes = slices.Concat(notes, r.ofUndo, r.omitted)
	if r.hint != "" {
		notes = append(notes, r.hint)
	}
	if r.EffectsMore && r.traced {
		notes = append(notes, traceIncomplete)
	}
	return notes
}

func (r *Result) leftoverNote() string {
	const note = "the command left %q running, which had to be ended; have it wait for work that must finish"
	return fmt.Sprintf(note, r.Leftovers)
}

const traceIncomplete = "the trace is incomplete: the command used too many files"

const readOnlyRule = "a command can change only what it may read; " +
	"with no supervisor, only whole folders with a write grant, under no file budget or approval"

func (r *run) newResult(exit sandbox.Exit, took time.Duration, cause error) *Result {
	result := &Result{
		ExitCode: exit.Code, Signal: exit.Signal, Program: r.program.Target, Digest: r.program.Digest,
		Duration: took, UserTime: exit.User, SystemTime: exit.System, Limits: r.limits(exit, cause),
		Leftovers: exit.Leftovers, ReadOnly: r.sandbox.readOnly(), Gaps: r.sandbox.space.Gaps(),
		Changed: exit.Changed, Effects: r.effects(exit.Used, r.cmd.Trace), EffectsMore: exit.UsedMore,
		traced: r.cmd.Trace, changes: r.changesIn(exit.Used),
		// With no supervisor, nobody sees a change.
		ChangedMore: exit.ChangedMore || r.sandbox.unsupervised && len(r.sandbox.write.Roots()) > 0,
	}
	text := r.output.text()
	if exit.Code != 0 || len(exit.Refused)+len(exit.Missed) > 0 {
		r.replaced = r.findReplaced(text)
	}
	result.Denials = slices.Concat(r.disconnect(), r.changes.denials, r.refusals(exit, text))
	if exit.Code != 0 {
		result.Denials = withNew(result.Denials, slices.Concat(r.explainHosts(text), r.explain(text)))
		result.hint = cmp.Or(r.sandbox.closedGaps(text, result.Denials), r.widerWorkspace(text, result.Denials))
	}
	return result
}

const (
	howTime   = "a timer that ends every process"
	howOutput = "counted as it is copied"
	howTmp    = "the size of a tmpfs"
)

func (r *run) limits(exit sandbox.Exit, cause error) []Limit {
	var limits []Limit
	add := func(applies bool, l Limit) {
		if applies {
			limits = append(limits, l)
		}
	}
	bytes := func(n int64) string { return strconv.FormatInt(n, 10) + " bytes" }
	asked, timeout := r.cmd.Limits, r.timeout()
	add(timeout > 0, Limit{"time", timeout.String(), howTime, errors.Is(cause, errTime)})
	add(asked.Output > 0, Limit{"output", bytes(asked.Output), howOutput, errors.Is(cause, errOutput)})
	add(asked.Processes > 0,
		Limit{"processes", strconv.Itoa(asked.Processes), exit.Processes.How, exit.Processes.Killed})
	add(asked.Memory > 0, Limit{"memory", bytes(asked.Memory), exit.Memory.How, exit.Memory.Killed})
	if r.sandbox.basic != nil {
		return limits
	}
	tmp := Limit{Name: "tmp", Value: "half of memory", How: howTmp}
	if size := r.cmd.runner.config.TmpBytes; size > 0 {
		tmp.Value = bytes(size)
	}
	return append(limits, tmp)
}

// An ExitError is a command that started, and then failed or was stopped.
type ExitError struct {
	*Result
	// Stderr is the head and tail of standard error, unless that went to the same
	// place as standard output.
	Stderr []byte

	cause error
}

// Error gives the status, why the command was stopped, and what it was denied.
func (e *ExitError) Error() string {
	parts := []string{e.brief()}
	for _, d := range e.Denials {
		parts = append(parts, d.Error())
	}
	return strings.Join(parts, "; ")
}

func (e *ExitError) brief() string {
	switch {
	case e.cause != nil:
		return "the command was stopped: " + e.cause.Error()
	case e.Signal != 0:
		return "signal: " + e.Signal.String()
	}
	return "exit status " + strconv.Itoa(e.ExitCode)
}

// Unwrap returns why the command was stopped, if it was: its context's cause,
// context.DeadlineExceeded for a time limit, or a denial if its token ended.
func (e *ExitError) Unwrap() error { return e.cause }
