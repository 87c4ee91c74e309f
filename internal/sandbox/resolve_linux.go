package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// resolve pins a plan's mounts to the files that are there now. It also returns
// what to look at, before each command, to know that they still are.
func resolve(plan *Plan) (l wire.Layout, expected map[string]kernel.FileID, err error) {
	l = wire.Layout{Links: map[string]string{}, Folders: plan.Folders, Masks: plan.Masks, TmpBytes: plan.TmpBytes}
	l.HomeAt = plan.HomeAt
	maps.Copy(l.Links, plan.Links)
	mounts, err := splitRoot(plan.Mounts, l.Links)
	if err != nil {
		return l, nil, err
	}
	expected = map[string]kernel.FileID{}
	for _, m := range essential(mounts) {
		id, err := findMount(m)
		switch {
		case errors.Is(err, unix.ELOOP):
			return l, nil, &SwapError{Path: m.HostPath()}
		case err == nil:
			l.Mounts = append(l.Mounts, wire.PinnedMount{Mount: m, ID: id})
		case m.Create || !kernel.IsGone(err) && !errors.Is(err, unix.EACCES):
			return l, nil, err
		}
		if !m.Fixed {
			expected[m.HostPath()] = id
		}
	}
	return l, expected, nil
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
			} else if !slices.Contains([]string{"/proc", "/dev", "/sys", Tmp}, name) && !wire.Within(Home, name) {
				split = append(split, Mount{Path: name, Write: m.Write, Fixed: m.Fixed})
			}
		}
	}
	return split, nil
}

func findMount(m Mount) (kernel.FileID, error) {
	fd, err := kernel.OpenExact(unix.AT_FDCWD, m.HostPath(), unix.O_PATH)
	if errors.Is(err, unix.ENOENT) && m.Create {
		fd, err = kernel.MakeFolders(unix.AT_FDCWD, m.HostPath(), 0o777)
	}
	if err != nil {
		return kernel.FileID{}, err
	}
	defer kernel.CloseFDs(fd)
	var st unix.Stat_t
	err = unix.Fstat(fd, &st)
	return kernel.StampOf(&st).ID, err
}

// checkCurrent fails if the host has replaced, added or removed the source of a mount.
func checkCurrent(expected map[string]kernel.FileID) error {
	for name, id := range expected {
		var st unix.Stat_t
		_ = unix.Lstat(name, &st) // what is absent has the zero id
		if kernel.StampOf(&st).ID != id {
			return fmt.Errorf("%w: %s was replaced", ErrStale, name)
		}
	}
	return nil
}
