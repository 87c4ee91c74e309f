package undo

import (
	"errors"
	"io/fs"
	"time"
)

// The errors that the root package documents.
var (
	ErrOff      = errors.New("undo is off")
	ErrNothing  = errors.New("there is nothing to undo")
	ErrRunning  = errors.New("a call is still running")
	ErrConflict = errors.New("something else has changed it since")
)

// A Selection says which changes to take back. The zero Selection is the workspace's
// newest call. Fields that are set must all match.
type Selection struct {
	// ID is a call's id, or the start of one.
	ID string
	// Token is a link's id, or the start of one. It stands for the calls made under
	// any link that its task has held, and all below those.
	Token string
	// Since stands for the changes made in the workspace from then on. Where a command was
	// busy at that time, it reaches back to its last pause of two seconds, or at most a minute.
	Since time.Time
}

// A Summary describes a call that changed files. Its text is the agent's: escape it before showing it.
type Summary struct {
	ID        string    `json:"id"`
	Token     string    `json:"token"` // the id of the link that it was made under
	Text      string    `json:"summary"`
	Workspace string    `json:"workspace"`
	Time      time.Time `json:"time"`  // of its last change
	Paths     int       `json:"paths"` // how many it left changed
	Running   bool      `json:"running,omitempty"`
	// Lost names the files whose old content was too large to keep, or could not be read.
	Lost []string `json:"lost,omitempty"`
}

// A Report says what an undo did, or would do.
type Report struct {
	Calls []Summary `json:"calls"` // oldest first
	// Restored paths have what they had before, and Removed ones were absent before.
	// What lies in a folder that only moved is not listed.
	Restored []string `json:"restored"`
	Removed  []string `json:"removed"`
	// Notes say what is not as it was, and why.
	Notes []string `json:"notes,omitempty"`
}

// Remains are the changes that were not taken back: their paths, and what budgets count of them.
type Remains struct {
	Paths                      []string
	FilesDeleted, BytesWritten int64
}

// A Difference is what an undo would do to one file, folder or symlink.
type Difference struct{ Now, Then Side }

// A Side is one side of a [Difference]. The zero Side is nothing.
type Side struct {
	Path string
	Mode fs.FileMode
	// Content is a symlink's target, or else the path of a file that has the content.
	Content string
}
