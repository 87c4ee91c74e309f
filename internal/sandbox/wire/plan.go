package wire

import (
	"errors"
	"syscall"
	"time"
)

// A LookupError says that a command's program or folder could not be used.
type LookupError struct {
	Path  string
	IsDir bool // Path is the command's folder
	Err   syscall.Errno
}

func (e *LookupError) Error() string { return e.Path + ": " + e.Err.Error() }
func (e *LookupError) Unwrap() error { return e.Err }

// A SwapError refuses a command because a path is no longer what was checked.
type SwapError struct {
	Path      string
	IsProgram bool // or else Path is a grant
}

func (e *SwapError) Error() string { return e.Path + ": " + e.Reason() }

// Reason says what happened to the path, and what to do.
func (e *SwapError) Reason() string {
	if e.IsProgram {
		return "it changed between its check and its start; run the command again"
	}
	return "it was granted as itself, and now leads through a symlink; grant its target instead"
}

// Folders that a space provides itself.
const (
	Tmp  = "/tmp"
	Home = "/.writlet/home"
	Shm  = "/dev/shm"
)

// PrivateFolders start empty and end with the space.
var PrivateFolders = []string{Tmp, Home, Shm}

// ErrNoOverlay means that the kernel, or a file system, refused an [Overlay].
var ErrNoOverlay = errors.New("no overlay can be mounted")

// A Mount shows one file or folder of the host. It is opened without following
// any link, and left out if it does not exist.
type Mount struct {
	Path   string
	Source string // where it is on the host, if not at Path
	IsOwn  bool   // it is the sandbox's, as a cache is, so the rules do not apply to it
	Write  bool
	Create bool // make it if it is absent
	IsFile bool // so that Create makes an empty one, which goes again unless it is written
	// Fixed says that it is seldom replaced, and need not be looked at before
	// each command.
	Fixed bool
}

// HostPath returns where m is on the host.
func (m Mount) HostPath() string {
	if m.Source != "" {
		return m.Source
	}
	return m.Path
}

// A Mask is a file or folder with no content.
type Mask struct {
	IsDir, Executable bool
	Size              int64
	Modified          int64 // in nanoseconds since 1970
}

// An Overlay takes the changes to a folder of the host, and keeps them in Upper.
// Commands see Lower on top of that folder. Upper and Work start empty, and
// none of the three may change while in use.
type Overlay struct{ Folder, Lower, Upper, Work string }

// How long processes have to finish.
const (
	// LeftoverTime is how long the processes that a command leaves running have to
	// finish, as a filter of its output soon does. Then they get SIGTERM.
	LeftoverTime = 3 * time.Second
	// TerminateTime is how long a process has between SIGTERM and SIGKILL, to
	// remove its locks.
	TerminateTime = 2 * time.Second
)
