package supervisor

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/made"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/undo"
)

// Receivers is how many threads wait for calls. The process needs more Ps than that.
const Receivers = 2

// A Supervisor serves the commands that one thread starts, one command at a time.
type Supervisor struct {
	setup    Setup
	policy   *policy
	pid      int
	listener int
	command  atomic.Pointer[command]
	// forking says that the next execve is the runner's own, of a program that the host
	// has checked.
	forking atomic.Bool

	// changing is held for each change, from its decision until it is made, so that no
	// folder moves in between. lockFile does the same among supervisors.
	changing sync.Mutex
	lockFile int

	notes     made.Notes
	history   history
	sockets   sockets
	terminals terminals
}

// A command is a supervisor's knowledge of the one that is running.
type command struct {
	Command
	record *record
	undo   *undo.Recorder
	finder *fileop.Finder
	ended  chan struct{}

	asking   sync.Mutex // one question at a time
	ask      func(Question) bool
	declined bool
	charged  Usage
	hasRoom  atomic.Bool // the host has said that it may write

	// These are under the supervisor's changing lock.
	made     map[string]bool // paths at which nothing was before the command
	added    map[string]bool // those, and paths that it filled again once the host's file had left
	written  map[string]kernel.Stamp
	watched  map[string]bool // paths that the record says may be written
	held     map[kernel.FileID]heldFile
	approved map[capability.Effect]bool
	deleted  int64
	drafts   []draft

	settling   sync.Mutex
	draftCount atomic.Int32 // of drafts, and those being settled
}

// New opens what a supervisor needs of the host's, so call it before entering a new root.
func New(setup Setup) (*Supervisor, error) {
	if err := canReadCallers(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	p, err := newPolicy(setup)
	if err != nil {
		return nil, err
	}
	s := &Supervisor{setup: setup, policy: p, pid: os.Getpid()}
	s.sockets.held = map[string]*heldSocket{}
	s.terminals.byNumber = map[string]int{}
	s.lockFile, err = unix.Open(setup.State+"/lock", unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: setup.State + "/lock", Err: err}
	}
	if setup.Made != "" {
		if s.notes, err = made.Open(setup.Made); err != nil {
			return nil, err
		}
	}
	if err := s.history.open(setup); err != nil {
		return nil, err
	}
	s.sockets.notes, err = kernel.OpenExact(unix.AT_FDCWD, setup.Sockets, unix.O_PATH|unix.O_DIRECTORY)
	return s, err
}

func canReadCallers() error {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // many kernels lack Yama
	if level := strings.TrimSpace(string(scope)); level == "2" || level == "3" {
		return errors.New("kernel.yama.ptrace_scope is " + level + ", and must be 0 or 1")
	}
	_, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0)
	return os.NewSyscallError("process_vm_readv", err)
}

// Listen traps the calls of the calling thread and all that it starts, and begins to
// serve them. The thread must be locked, and from now on do nothing but [Supervisor.Fork].
func (s *Supervisor) Listen() (err error) {
	// Unless a call that has been received waits killably, a signal makes it run twice.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	s.listener, err = filterFor(s.setup).Install(flags)
	switch {
	case errors.Is(err, unix.EBUSY):
		return fmt.Errorf("%w: something above Writlet listens to them already, and Linux allows only one",
			ErrUnavailable)
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf("%w: that needs Linux 5.19 or later", ErrUnavailable)
	case err != nil:
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	// This halves the cost of a call, from Linux 6.6.
	_ = unix.IoctlSetInt(s.listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for range Receivers {
		go s.receive()
	}
	return nil
}

// Begin readies s for a command. Its events go to the descriptor record, which s takes
// over, and ask puts a question to the host. Call end when no process of it is left.
func (s *Supervisor) Begin(c Command, record int, ask func(Question) bool) (end func()) {
	cmd := &command{
		Command: c, undo: s.history.recorder(c.Call), record: newRecord(record, s.setup.Trace),
		finder: &fileop.Finder{Workspace: s.setup.Workspace}, ended: make(chan struct{}), ask: ask,
		made: map[string]bool{}, written: map[string]kernel.Stamp{}, approved: map[capability.Effect]bool{},
		held: map[kernel.FileID]heldFile{}, added: map[string]bool{}, watched: map[string]bool{},
	}
	if s.setup.Made != "" {
		cmd.finder.IsMade = s.notes.Has
	}
	s.command.Store(cmd)
	var metering sync.WaitGroup
	if s.setup.Counts {
		metering.Go(func() { s.meter(cmd) })
	}
	return func() {
		last := s.newCall()
		last.replaced = true // it is no receiver
		last.begin(cmd)
		close(cmd.ended)
		metering.Wait()
		cmd.asking.Lock() // which waits for the answer to a question that is open
		cmd.ask = func(Question) bool { return false }
		cmd.asking.Unlock()
		s.changing.Lock()
		cmd.restoreUnwritten()
		for id := range cmd.held {
			cmd.release(id)
		}
		_ = cmd.undo.Close() // the host seals what was written, as after a kill
		s.changing.Unlock()
		cmd.record.close()
		s.sockets.dropAll()
	}
}

// Fork calls start, which must fork and execute one program.
func (s *Supervisor) Fork(start func() (int, error)) (int, error) {
	// Go cannot stop a thread that waits in vfork. A collection would wait for that thread,
	// the receivers for the collection, and the thread's child for the receivers.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	s.forking.Store(true)
	defer s.forking.Store(false)
	return start()
}

// question puts q to the host.
func (c *command) question(q Question) bool {
	c.asking.Lock()
	defer c.asking.Unlock()
	return c.ask(q)
}
