package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/sandbox/wire"
)

// A Mount shows one file or folder of the host. See [wire.Mount].
type Mount = wire.Mount

// A Mask is a file or folder with no content.
type Mask = wire.Mask

// An Overlay takes the changes to a folder of the host. See [wire.Overlay].
type Overlay = wire.Overlay

// A LookupError says that a command's program or folder could not be used.
type LookupError = wire.LookupError

// A SwapError refuses a command because a path is no longer what was checked.
type SwapError = wire.SwapError

// Quarantined is a read-only path that appeared while a command ran.
type Quarantined = wire.Quarantined

// Folders that a space provides itself.
const (
	Tmp    = wire.Tmp
	Home   = wire.Home
	Caches = "/.writlet/cache" // where a plan should mount its caches
)

// How long processes have to finish.
const (
	LeftoverTime  = wire.LeftoverTime
	TerminateTime = wire.TerminateTime
)

var (
	// ErrNoOverlay means that the kernel, or a file system, refused an [Overlay].
	ErrNoOverlay = wire.ErrNoOverlay
	// ErrUnavailable means that this machine cannot confine commands.
	ErrUnavailable = errors.New("commands cannot be confined on this machine")
	// ErrClosed means that the space was closed.
	ErrClosed = errors.New("the sandbox is closed")
	// ErrStale means that the space no longer shows what its plan names, or
	// has lost its keeper. A new space for the same plan will do.
	ErrStale = errors.New("the sandbox is out of date")
)

// A Plan is all that the commands of a space may touch. Its paths are absolute
// and clean.
type Plan struct {
	Mounts []Mount
	// Links maps the path of a symlink to its target. One that lies inside a
	// mount is left out, since the mount shows the host's own.
	Links map[string]string
	// Folders exist, empty and read-only, where no mount shows them.
	Folders []string
	// Masks exist, and cannot be opened, where nothing else does.
	Masks map[string]Mask

	// Protect gives the protection of a path inside a mount, and whether
	// anything beneath it could need one. It may be nil.
	Protect func(path string, isDir bool) (p Protection, beneath bool)
	// Quarantine is the host folder that takes the read-only paths which appear
	// while a command runs. It is needed with Protect, and made on first use.
	Quarantine string

	// HomeFiles gives the files of the private home, by relative name. It is
	// asked again whenever the hidden paths change. It may be nil. A file that starts
	// with "#!" is made executable.
	HomeFiles func(hidden []string) map[string][]byte
	// HomeAt, unless empty, is a second path of the private home, so that the mounts
	// beneath that path are found in it. See [Plan.CanShowHomeAt].
	HomeAt string

	// With OnlyPrograms, nothing can be executed but the dynamic loader and
	// Programs, which are the real paths of files or of whole folders.
	OnlyPrograms bool
	Programs     []string

	// TmpBytes bounds Tmp, Home and /dev/shm together. Zero leaves the kernel's
	// bound, half of the machine's memory.
	TmpBytes int64
	// MaxLandlockABI, unless zero, makes the space use no later Landlock version.
	MaxLandlockABI int
	// Basic, unless nil, makes the space use no namespace.
	Basic *Basic
}

// A Protection narrows a mount at one path, and beneath it.
type Protection uint8

// The protections.
const (
	Unprotected Protection = iota
	ReadOnly
	Hidden // its name is listed, but opening it is refused
)

func (p *Plan) validate() error {
	paths := slices.Concat(p.Programs, p.Folders)
	for _, m := range p.Mounts {
		paths = append(paths, m.Path, m.HostPath())
		if wire.Within(m.Path, "/proc") || m.Path == "/dev" || wire.Within(m.Path, "/dev/pts") {
			return fmt.Errorf("%s cannot be granted to commands: they get one of their own", m.Path)
		}
	}
	paths = slices.AppendSeq(slices.AppendSeq(paths, maps.Keys(p.Links)), maps.Keys(p.Masks))
	if p.Protect != nil {
		paths = append(paths, p.Quarantine)
	}
	if p.HomeAt != "" {
		paths = append(paths, p.HomeAt)
	}
	for _, name := range paths {
		if !path.IsAbs(name) || path.Clean(name) != name {
			return fmt.Errorf("the plan's path %q is not absolute and clean", name)
		}
	}
	if p.HomeAt != "" && !p.CanShowHomeAt(p.HomeAt) {
		return fmt.Errorf("the private home cannot be shown at %s", p.HomeAt)
	}
	if p.TmpBytes < 0 || p.MaxLandlockABI < 0 {
		return errors.New("the plan has a negative limit")
	}
	return nil
}

// CanShowHomeAt reports whether dir may be the plan's HomeAt.
func (p *Plan) CanShowHomeAt(dir string) bool {
	isOwn := func(own string) bool { return wire.Within(dir, own) || wire.Within(own, dir) }
	if p.Basic != nil || dir == Tmp || slices.ContainsFunc([]string{"/proc", "/dev", path.Dir(Home)}, isOwn) {
		return false
	}
	// What is read-only or masked needs a folder of its own, which commands cannot change.
	for name := range p.Masks {
		if path.Dir(name) == dir {
			return false
		}
	}
	holdsHome := func(name string) bool { return wire.Within(dir, name) }
	return !slices.ContainsFunc(p.Folders, holdsHome) &&
		!slices.ContainsFunc(p.Mounts, func(m Mount) bool { return holdsHome(m.Path) })
}

// IsPrivate reports whether name is in a folder that starts empty and ends with
// the space. A mount can still show the host's files there.
func IsPrivate(name string) bool {
	return slices.ContainsFunc(wire.PrivateFolders, func(dir string) bool { return wire.Within(name, dir) })
}

// essential sorts mounts, parents first, and drops those that add nothing to
// another: a rename cannot cross from one mount to the next.
func essential(mounts []Mount) []Mount {
	mounts = slices.Clone(mounts)
	slices.SortStableFunc(mounts, func(a, b Mount) int {
		if a.Path == b.Path && a.Write != b.Write {
			if a.Write {
				return -1
			}
			return 1
		}
		return strings.Compare(a.Path, b.Path)
	})
	var kept []Mount
	for _, m := range mounts {
		covers := func(k Mount) bool {
			return k.Source == "" && m.Source == "" && wire.Within(m.Path, k.Path) && (k.Write || !m.Write)
		}
		if !slices.ContainsFunc(kept, covers) {
			kept = append(kept, m)
		}
	}
	return kept
}
