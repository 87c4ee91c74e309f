package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// resolve pins a plan's mounts to the files that are there now. It also returns
// what to look at, before each command, to know that they still are.
func resolve(plan *Plan) (l layout, expected map[string]fileID, err error) {
	l = layout{Links: map[string]string{}, Folders: plan.Folders, Masks: plan.Masks, TmpBytes: plan.TmpBytes}
	l.HomeAt = plan.HomeAt
	maps.Copy(l.Links, plan.Links)
	mounts, err := splitRoot(plan.Mounts, l.Links)
	if err != nil {
		return l, nil, err
	}
	expected = map[string]fileID{}
	for _, m := range essential(mounts) {
		id, err := m.find()
		switch {
		case errors.Is(err, unix.ELOOP):
			return l, nil, &SwapError{Path: m.source()}
		case err == nil:
			l.Mounts = append(l.Mounts, pinnedMount{m, id})
		case m.Create || !isGone(err) && !errors.Is(err, unix.EACCES):
			return l, nil, err
		}
		if !m.Fixed {
			expected[m.source()] = id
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
			} else if !slices.Contains([]string{"/proc", "/dev", "/sys", Tmp}, name) && !within(Home, name) {
				split = append(split, Mount{Path: name, Write: m.Write, Fixed: m.Fixed})
			}
		}
	}
	return split, nil
}

func (m Mount) find() (fileID, error) {
	fd, err := openExact(unix.AT_FDCWD, m.source(), unix.O_PATH)
	if errors.Is(err, unix.ENOENT) && m.Create {
		fd, err = makeFolders(unix.AT_FDCWD, m.source(), 0o777)
	}
	if err != nil {
		return fileID{}, err
	}
	defer closeFDs(fd)
	var st unix.Stat_t
	err = unix.Fstat(fd, &st)
	return stampOf(&st).id, err
}

// checkCurrent fails if the host has replaced, added or removed the source of a mount.
func checkCurrent(expected map[string]fileID) error {
	for name, id := range expected {
		var st unix.Stat_t
		_ = unix.Lstat(name, &st) // what is absent has the zero id
		if stampOf(&st).id != id {
			return fmt.Errorf("%w: %s was replaced", ErrStale, name)
		}
	}
	return nil
}
