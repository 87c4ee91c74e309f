package wire

import (
	"errors"
	"slices"

	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// A BasicKeeperSetup is a keeper's first message.
type BasicKeeperSetup struct {
	Private, Tmp, Home string
	HomeLinks          map[string]string // by path in the home
}

// A LaunchRequest asks the launcher for a keeper, on the socket that comes with it.
type LaunchRequest struct{ UID, GID int }

// What commands have of /dev.
var (
	Devices     = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
	DeviceLinks = map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/ptmx": "pts/ptmx",
		"/dev/stdin": "/proc/self/fd/0", "/dev/stdout": "/proc/self/fd/1", "/dev/stderr": "/proc/self/fd/2",
	}
)

// A Layout is the part of a plan that a keeper builds.
type Layout struct {
	Mounts   []PinnedMount // parents first
	Links    map[string]string
	Folders  []string
	Masks    map[string]Mask
	HomeAt   string
	TmpBytes int64
	Overlays []Overlay
}

// A PinnedMount is a Mount and the file that the host found there.
type PinnedMount struct {
	Mount
	ID kernel.FileID
}

// ErrNoMounts begins the failure of a keeper that may not mount at all.
var ErrNoMounts = errors.New("no right to mount")

// InsideMount reports whether one of mounts shows name.
func InsideMount(name string, mounts []PinnedMount) bool {
	return slices.ContainsFunc(mounts, func(m PinnedMount) bool { return Within(name, m.Path) })
}

// A Shield is a mount that protects one path.
type Shield struct {
	Path string
	Kind ShieldKind
}

// A ShieldKind is what a shield prevents.
type ShieldKind uint8

// The kinds.
const (
	ShieldPin      ShieldKind = iota // the folder cannot be renamed or removed
	ShieldReadOnly                   // bound onto itself, read-only
	ShieldMask                       // covered by something that cannot be opened
)

// A ShieldRequest names every shield that should be up, parents first.
type ShieldRequest struct {
	Want []Shield
	// Prune takes the others down. It is for when no command is running: a mask
	// follows its file, as when an editor renames it to a backup.
	Prune bool
}

// A ShieldID is what a path leads to while its shield is up.
type ShieldID struct {
	Mount uint64
	File  kernel.FileID
}

// A KeeperRequest asks a keeper for one thing.
type KeeperRequest struct {
	Runner     bool // start one, on the socket that comes with the request
	Branch     bool // start a branch's keeper, likewise
	Sweep      bool // kill what runners have left to a keeper, or all that is under a keeper
	Sockets    bool
	Shields    *ShieldRequest
	Home       map[string][]byte
	Listen     string
	OpenFolder string // of the host, which its mode keeps the host itself from listing
	Quarantine *Quarantined
}

// A KeeperSetup is a keeper's first message. It comes with the first
// runner's socket, and is answered with that runner's handle. The second message
// is a layout, and is answered with the root.
type KeeperSetup struct {
	// IsBranch says that the keeper starts with a copy of another's root.
	IsBranch bool
}
