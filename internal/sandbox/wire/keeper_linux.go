package wire

import (
	"errors"
	"slices"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// A BasicKeeperSetup is the first message of a keeper without namespaces.
type BasicKeeperSetup struct {
	Private   string            // to make, with the private folders in it
	HomeLinks map[string]string // by path in the home
	Home      map[string][]byte
	// Landlock, unless nil, holds the runners, since they act for their commands.
	Landlock *kernel.Ruleset
}

// SocketNotes is the folder, beside the private ones, for [supervisor.Setup].Sockets.
const SocketNotes = "sockets"

// A LaunchRequest asks the launcher for a keeper, on the socket that comes with it.
type LaunchRequest struct{ UID, GID int }

// A Layout is the part of a plan that a keeper builds.
type Layout struct {
	Mounts   []PinnedMount // parents first
	Links    map[string]string
	Folders  []string
	Masks    map[string]Mask
	Hidden   []string
	HomeAt   string
	Home     map[string][]byte // the files of the private home
	TmpBytes int64
	Overlays []Overlay
}

// A PinnedMount is a Mount and the file that the host found there.
type PinnedMount struct {
	Mount
	ID kernel.FileID
}

// ErrNoMounts is the failure of a keeper that may not mount at all.
var ErrNoMounts = errors.New("no right to mount")

// InsideMount reports whether one of mounts shows name.
func InsideMount(name string, mounts []PinnedMount) bool {
	return slices.ContainsFunc(mounts, func(m PinnedMount) bool { return disk.Within(m.Path, name) })
}

// A KeeperRequest asks a keeper for one thing.
type KeeperRequest struct {
	Runner  bool // start one, on the socket that comes with the request
	Branch  bool // start a branch's keeper, likewise
	Sweep   bool // kill what runners have left to a keeper without namespaces
	Sockets bool
	Listen  string
	Dial    string
}

// A KeeperSetup is a keeper's first message. It comes with the first
// runner's socket, and is answered with that runner's handle. The second message
// is a layout, and is answered with the root.
type KeeperSetup struct {
	// IsBranch says that the keeper starts with a copy of another's root.
	IsBranch bool
}
