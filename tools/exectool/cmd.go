package exectool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

// maxCaptured bounds what Output and CombinedOutput hold in memory, unless the
// command sets another limit.
const maxCaptured = 64 << 20

// A Cmd is a command to run once. Make one with [Runner.Command].
//
// # Streams
//
// If only an output is a terminal, the host's is left in its usual mode. A command that has the host's own piped
// input gets the keys once it opens /dev/tty to prompt, unless its token asks for approvals. A command with a
// terminal of its own stops the host's job when it stops, as it does on reading that terminal from the background.
// Where input is a terminal and output is not, a command in the background waits for input and is not stopped.
//
// Input from a file or pipe is consumed only as far as the command reads it. If the reader of the output goes, the
// command gets SIGPIPE; it is logged, and its changes are kept. Any other failure to pass output on, such as a full
// disk, is an error, as is an input file that cannot be read. A slow reader gets everything, unless the command is
// killed first, which is an error too.
//
// # Files
//
// If all of the user's home is granted, $HOME is the real one. In the full tier, a token that is granted more of it
// than the workspace gets a private folder at the real one's path, with the grants mounted in it. Otherwise, or where
// a symlink such as ~/.config is in the way, $HOME is a private folder elsewhere, with symlinks to the grants; one
// that a command replaces is put back. Outside the home, a symlink to a grant is shown if it is in a folder above it.
//
// A granted file in a folder that may not be read cannot be removed, and an absent one is made empty until the
// token ends.
//
// Some tools delete what depends on a file that is absent. So a virtual environment's Python, or another git worktree,
// that is not granted is refused and not absent: uv keeps the environment, and git does not prune the worktree.
// Environments are looked for in the top four levels of the workspace, up to 500 folders.
//
// A command may also notice that:
//   - git is refused a hidden .env, which other programs open as one comment line;
//   - the time of a fresh git index may be moved on by a second, so that git need not open what it may not read;
//   - a write to a file whose protection yields is checked first, and lands at the command's next supervised call.
//     Until then, stat shows the old size;
//   - with namespaces, a copied ACL loses the other users that it names, and the result says so;
//   - the user has a name even if /etc/passwd has none, and a pid of the host's in a lock file counts as alive;
//   - SO_PEERCRED gives a client's pid as the supervisor's.
type Cmd struct {
	// Args holds the program and its arguments. A name without a slash is looked
	// for on the sandbox's PATH.
	Args []string
	// Dir is the working folder, taken from the workspace, which is the default.
	Dir string
	// Env adds NAME=value pairs to the sandbox's environment. A pair that is in the
	// host's own environment passes only if the token grants that variable, so Env
	// may be built from os.Environ. A bound secret is always its stand-in.
	Env []string

	// Nil streams are empty or discarded. The command gets pipes, and never the
	// host's own descriptors. If Stdin and Stdout are a terminal, it gets a
	// terminal of its own, which follows their size and takes every key. When
	// Ctrl-Z then stops the command, this process's group stops with it.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	Limits Limits

	// Trace lists all that the command and its children do with files, in
	// [Result.Effects] and in the log. It needs a supervisor.
	Trace bool

	// Result is set by Wait, if the command started.
	Result *Result

	runner  *Runner
	ctx     context.Context
	started bool
	run     *run
	job     *Job
	// The ends of pipes: the command's close when it ends, the caller's in Wait.
	theirs, ours []io.Closer
}

// Limits bound a command and all that it starts. Zero sets no limit.
type Limits struct {
	// Time counts from the start. The token's own timeout holds as well. Every
	// process then gets SIGTERM, so that it can remove its locks, and SIGKILL two
	// seconds later. The command counts as stopped, whatever its status.
	Time time.Duration
	// Output is in bytes, for both streams together.
	Output int64
	// Processes counts threads too. From Linux 6.14, the pid_max of the command's
	// namespace holds it.
	Processes int
	// Memory is in bytes, and leaves out files that are mapped or cached.
	Memory int64
}

// Command returns a command that will run under the token in ctx. It is killed
// when ctx is done or the token's authority stops.
func (r *Runner) Command(ctx context.Context, name string, args ...string) *Cmd {
	return &Cmd{Args: append([]string{name}, args...), runner: r, ctx: ctx}
}

// Start starts the command. A refusal matches capability.ErrDenied, and a
// program that does not exist matches exec.ErrNotFound.
func (c *Cmd) Start() (err error) {
	switch {
	case c.started:
		return errors.New("exectool: already started")
	case c.runner == nil || c.runner.closing == nil || c.ctx == nil:
		return errNoRunner
	}
	c.started = true
	if c.run, err = start(c); err != nil {
		closeAll(c.theirs)
		closeAll(c.ours)
	}
	return err
}

// Wait returns when the command has ended and been logged. Whatever it left
// running has three seconds to finish, and is then ended: see [Result.Leftovers].
// If it failed or was stopped, the error is an [*ExitError].
func (c *Cmd) Wait() error {
	if c.run == nil {
		return errNotStarted
	}
	<-c.run.done
	closeAll(c.ours)
	c.Result = c.run.result
	return c.run.err
}

var errNotStarted = errors.New("exectool: not started")

// Run starts the command and waits for it.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Signal sends sig to the command's process group. os.Kill ends all that the
// command started. It may be called while another goroutine waits.
func (c *Cmd) Signal(sig os.Signal) error {
	if c.run == nil {
		return errNotStarted
	}
	number, ok := sig.(syscall.Signal)
	if !ok {
		return fmt.Errorf("exectool: %v is not a signal of this system", sig)
	}
	return c.run.process.Signal(number)
}

// Suspend is for a program that stands in for the command in a shell's job, and has
// caught SIGTSTP. It passes that signal on, and stops this process once the command
// has stopped. Continuing this process continues the command, if its token holds.
func (c *Cmd) Suspend() error {
	if c.run == nil {
		return errNotStarted
	}
	c.run.process.Suspend()
	return nil
}

// Output runs the command and returns its standard output. Unless Limits says
// otherwise, a command that writes more than 64 MiB is stopped.
func (c *Cmd) Output() ([]byte, error) { return c.capture(&c.Stdout) }

// CombinedOutput is like [Cmd.Output], with standard error too.
func (c *Cmd) CombinedOutput() ([]byte, error) { return c.capture(&c.Stdout, &c.Stderr) }

func (c *Cmd) capture(streams ...*io.Writer) ([]byte, error) {
	var out bytes.Buffer
	for _, stream := range streams {
		if *stream != nil {
			return nil, errStreamSet
		}
		*stream = &out
	}
	if c.Limits.Output == 0 {
		c.Limits.Output = maxCaptured
	}
	err := c.Run()
	return out.Bytes(), err
}

var errStreamSet = errors.New("exectool: the stream is already set, or the command has started")

// StdinPipe returns a pipe to the command's input. Wait closes it.
func (c *Cmd) StdinPipe() (io.WriteCloser, error) {
	if c.Stdin != nil || c.started {
		return nil, errStreamSet
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	c.Stdin, c.theirs, c.ours = r, append(c.theirs, r), append(c.ours, w)
	return w, nil
}

// StdoutPipe returns a pipe from the command's output. Read it to its end
// before calling Wait, which closes it.
func (c *Cmd) StdoutPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stdout) }

// StderrPipe is like [Cmd.StdoutPipe], for standard error.
func (c *Cmd) StderrPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stderr) }

func (c *Cmd) outputPipe(stream *io.Writer) (io.ReadCloser, error) {
	if *stream != nil || c.started {
		return nil, errStreamSet
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	*stream, c.theirs, c.ours = w, append(c.theirs, w), append(c.ours, r)
	return r, nil
}

func closeAll(closers []io.Closer) {
	for _, c := range closers {
		_ = c.Close() // the caller may have closed it already
	}
}
