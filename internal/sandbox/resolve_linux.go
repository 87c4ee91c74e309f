package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"github.com/writlet/writlet/internal/undo"
	"golang.org/x/sys/unix"
)

// found is a plan with its mounts pinned to the files that were there.
type found struct {
	wire.Layout
	// expected is what to look at, before each command, to know that they still are.
	expected map[string]kernel.FileID
	// made are the empty files that were made to be mounted.
	made map[string]kernel.FileID
}

func (f *found) resolve(plan *Plan) error {
	f.Layout = wire.Layout{
		Links: map[string]string{}, Folders: plan.Folders, Masks: plan.Masks, Hidden: plan.Hidden,
		HomeAt: plan.HomeAt, Home: plan.HomeFiles, TmpBytes: plan.TmpBytes,
	}
	f.expected, f.made = map[string]kernel.FileID{}, map[string]kernel.FileID{}
	if plan.Rules != nil && plan.Rules.Undo != "" { // supervisors hold it open
		f.expected[plan.Rules.Undo], _ = f.find(Mount{Path: plan.Rules.Undo})
	}
	maps.Copy(f.Links, plan.Links)
	mounts, err := splitRoot(plan.Mounts, f.Links)
	if err != nil {
		return err
	}
	for _, m := range mounts {
		if m.Create && !m.IsFile { // even one that lies in another, whose own folders may not be granted
			_, _ = f.find(m) // if it is to be mounted, the error comes again
		}
	}
	for _, m := range essential(mounts) {
		if m.IsFile && plan.Basic != nil { // a supervisor can make it when it is wanted
			f.Mounts = append(f.Mounts, wire.PinnedMount{Mount: m})
			continue
		}
		id, err := f.find(m)
		switch {
		case errors.Is(err, unix.ELOOP):
			return &SwapError{Path: m.HostPath()}
		case err == nil:
			f.Mounts = append(f.Mounts, wire.PinnedMount{Mount: m, ID: id})
		case m.Create || !kernel.IsGone(err) && !errors.Is(err, unix.EACCES):
			return err
		}
		if !m.Fixed {
			f.expected[m.HostPath()] = id
		}
	}
	return nil
}

// splitRoot turns a mount of "/" into mounts and links for its entries, but for
// those that a space has of its own.
func splitRoot(mounts []Mount, links map[string]string) ([]Mount, error) {
	var split []Mount
	for _, m := range mounts {
		if m.Path != "/" {
			split = append(split, m)
			continue
		}
		entries, err := os.ReadDir("/")
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			name := "/" + entry.Name()
			if target, err := os.Readlink(name); err == nil {
				links[name] = target
			} else if !slices.Contains([]string{"/proc", "/dev", "/sys", Tmp}, name) && !disk.Within(name, Home) {
				split = append(split, Mount{Path: name, Write: m.Write, Fixed: m.Fixed})
			}
		}
	}
	return split, nil
}

func (f *found) find(m Mount) (kernel.FileID, error) {
	fd, err := kernel.OpenExact(unix.AT_FDCWD, m.HostPath(), unix.O_PATH)
	isMade := errors.Is(err, unix.ENOENT) && m.Create
	switch {
	case isMade && m.IsFile:
		fd, err = makeEmpty(m.HostPath())
	case isMade:
		fd, err = kernel.MakeFolders(unix.AT_FDCWD, m.HostPath(), 0o777)
	}
	if err != nil {
		return kernel.FileID{}, err
	}
	defer kernel.CloseFDs(fd)
	var st unix.Stat_t
	if err = unix.Fstat(fd, &st); err == nil && isMade && m.IsFile {
		f.made[m.HostPath()] = kernel.StampOf(&st).ID
	}
	return kernel.StampOf(&st).ID, err
}

func makeEmpty(name string) (int, error) {
	dir, err := kernel.MakeFolders(unix.AT_FDCWD, path.Dir(name), 0o777)
	if err != nil {
		return -1, err
	}
	defer kernel.CloseFDs(dir)
	fd, err := unix.Openat(dir, path.Base(name), unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o666)
	if err != nil {
		return -1, &os.PathError{Op: "create", Path: name, Err: err}
	}
	long := unix.NsecToTimeval(undo.PlaceholderTime)
	_ = unix.Futimes(fd, []unix.Timeval{long, long}) // long ago, or make would take it to be up to date
	return fd, nil
}

func (f *found) removeUnwritten() {
	for name, made := range f.made {
		var st unix.Stat_t
		if unix.Lstat(name, &st) == nil && st.Mtim.Sec == 0 && st.Size == 0 && kernel.StampOf(&st).ID == made {
			_ = unix.Unlink(name) // at worst, an empty file stays
		}
	}
}

// checkCurrent fails if the host has replaced, added or removed the source of a mount.
func (f *found) checkCurrent() error {
	for name, id := range f.expected {
		var st unix.Stat_t
		_ = unix.Lstat(name, &st) // what is absent has the zero id
		if kernel.StampOf(&st).ID != id {
			return fmt.Errorf("%w: %s was replaced", ErrStale, name)
		}
	}
	return nil
}
