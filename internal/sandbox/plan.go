package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox/supervisor"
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

// Rules are what a supervisor holds commands to. See [supervisor.Rules].
type Rules = supervisor.Rules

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
	// ErrNoSupervisor means that only a plan with no Rules will do.
	ErrNoSupervisor = supervisor.ErrUnavailable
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

	// Hidden are paths inside mounts that are covered, so that not even the names in
	// them show. Without namespaces they count only if there are no Rules.
	Hidden []string

	// Rules narrow the mounts, call by call. With none, the kernel alone holds commands,
	// to whole mounts, and Exposure must accept what that leaves open.
	Rules    *Rules
	Exposure Exposure

	// HomeFiles are the files of the private home, by relative name. One that starts
	// with "#!" is made executable.
	HomeFiles map[string][]byte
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

func (p *Plan) validate() error {
	paths := slices.Concat(p.Programs, p.Folders, p.Hidden)
	for _, m := range p.Mounts {
		paths = append(paths, m.Path, m.HostPath())
		if disk.Within("/proc", m.Path) || m.Path == "/dev" || disk.Within("/dev/pts", m.Path) {
			return fmt.Errorf("%s cannot be granted to commands: they get one of their own", m.Path)
		}
	}
	paths = slices.AppendSeq(slices.AppendSeq(paths, maps.Keys(p.Links)), maps.Keys(p.Masks))
	if p.Rules != nil {
		paths = append(paths, p.Rules.State)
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
	isOwn := func(own string) bool { return disk.Within(own, dir) || disk.Within(dir, own) }
	// Landlock would give the mounts beneath the home all the rights that the home has.
	if p.Basic != nil || p.Rules == nil {
		return false
	}
	if dir == Tmp || slices.ContainsFunc([]string{"/proc", "/dev", path.Dir(Home)}, isOwn) {
		return false
	}
	// What is read-only or masked needs a folder of its own, which commands cannot change.
	for name := range p.Masks {
		if path.Dir(name) == dir {
			return false
		}
	}
	holdsHome := func(name string) bool { return disk.Within(name, dir) }
	return !slices.ContainsFunc(p.Folders, holdsHome) &&
		!slices.ContainsFunc(p.Mounts, func(m Mount) bool { return holdsHome(m.Path) })
}

// IsPrivate reports whether name is in a folder that starts empty and ends with
// the space. A mount can still show the host's files there.
func IsPrivate(name string) bool {
	return slices.ContainsFunc(wire.PrivateFolders, func(dir string) bool { return disk.Within(dir, name) })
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
			return k.Source == "" && m.Source == "" && disk.Within(k.Path, m.Path) && (k.Write || !m.Write)
		}
		if !slices.ContainsFunc(kept, covers) {
			kept = append(kept, m)
		}
	}
	return kept
}
