package helper

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// raised is a shield that is up, or was.
type raised struct {
	mounts []int // outermost first; held open, so that their ids stay theirs
	slot   string
	id     wire.ShieldID
}

// shields is a keeper's record of its shields.
type shields struct {
	root     *root
	up       map[wire.Shield]raised
	replaced []raised
	slots    int
}

// apply checks every wanted shield, and returns the paths of those it had to raise.
func (s *shields) apply(request wire.ShieldRequest) (paths []string, err error) {
	if request.Prune {
		s.prune(request.Want)
	}
	for _, want := range request.Want {
		isNew, err := s.ensure(want)
		// If it went meanwhile, the host will hear of what takes its place.
		// What a keeper may not reach, no command may.
		if err != nil && !kernel.IsGone(err) && !errors.Is(err, unix.EACCES) {
			return nil, fmt.Errorf("protecting %s: %w", want.Path, err)
		}
		if isNew && want.Kind != wire.ShieldPin {
			paths = append(paths, want.Path)
		}
	}
	return paths, nil
}

// settled returns the id of each wanted shield, unless there are others that have
// yet to be taken down.
func (s *shields) settled(want []wire.Shield) (ids []wire.ShieldID, ok bool) {
	for _, w := range want {
		ids = append(ids, s.up[w].id)
	}
	return ids, len(s.replaced) == 0 && len(s.up) == len(want)
}

// OpenShielded opens the path of a shield.
func OpenShielded(root int, name string) (int, error) {
	return kernel.OpenExact(root, name, unix.O_PATH|unix.O_NOFOLLOW)
}

func (s *shields) prune(want []wire.Shield) {
	wanted := make(map[wire.Shield]bool, len(want))
	for _, w := range want {
		wanted[w] = true
	}
	for key, r := range s.up {
		if !wanted[key] {
			s.replaced = append(s.replaced, r)
			delete(s.up, key)
		}
	}
	for _, r := range s.replaced {
		s.lower(r)
	}
	s.replaced = nil
}

// release takes down the shield that would keep a path from being moved.
func (s *shields) release(name string) {
	key := wire.Shield{Path: name, Kind: wire.ShieldReadOnly}
	s.lower(s.up[key])
	delete(s.up, key)
}

func (s *shields) lower(r raised) {
	for _, mount := range slices.Backward(r.mounts) {
		_ = unix.Unmount(kernel.FDPath(mount), unix.MNT_DETACH) // it may have gone with its file
	}
	kernel.CloseFDs(r.mounts...)
	if r.slot != "" {
		_ = unix.Unlinkat(s.root.internal, r.slot, unix.AT_REMOVEDIR)
	}
}

func (s *shields) ensure(want wire.Shield) (isNew bool, err error) {
	target, err := OpenShielded(s.root.fd, want.Path)
	if err != nil {
		return false, err
	}
	defer kernel.CloseFDs(target)
	id, err := Identify(target)
	old, had := s.up[want]
	if err != nil || had && old.id == id {
		return false, err
	}
	r := raised{id: id}
	if want.Kind == wire.ShieldPin {
		err = s.pin(target, &r)
	} else {
		err = s.cover(target, want.Kind, &r)
	}
	if err != nil {
		s.lower(r)
		return false, err
	}
	if had {
		s.replaced = append(s.replaced, old)
	}
	s.up[want] = r
	return true, nil
}

// Identify returns the mount and the file that fd is open on.
func Identify(fd int) (wire.ShieldID, error) {
	var st unix.Statx_t
	err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_MNT_ID, &st)
	return wire.ShieldID{Mount: st.Mnt_id, File: kernel.FileID{Dev: unix.Mkdev(st.Dev_major, st.Dev_minor), Ino: st.Ino}}, err
}

func (s *shields) nextSlot() string {
	s.slots++
	return strconv.Itoa(s.slots)
}

// pin makes a folder a mount point, which the kernel will not rename or remove.
// It does so in a second view of the folder, out of sight: a mount where commands
// see it would make every rename in or out of it fail.
func (s *shields) pin(folder int, r *raised) error {
	r.slot = s.nextSlot()
	target, err := kernel.MakeFolders(s.root.internal, r.slot, 0)
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(target)
	view, err := r.mount(folder, "", target)
	if errors.Is(err, unix.EINVAL) {
		var st unix.Stat_t
		if unix.Fstat(folder, &st) == nil && !kernel.IsDir(&st) {
			return unix.ENOTDIR
		}
	}
	if err != nil {
		return err
	}
	_, err = r.mount(s.root.internal, blankFolder, view)
	return err
}

// blankFolder is out of sight, empty and closed to all.
const blankFolder = "blank"

func (s *shields) cover(target int, kind wire.ShieldKind, r *raised) error {
	var st unix.Stat_t
	if err := unix.Fstat(target, &st); err != nil {
		return err
	}
	dir, source := s.root.internal, blankFolder
	switch {
	case kind == wire.ShieldReadOnly:
		dir, source = target, ""
	case !kernel.IsDir(&st):
		source = s.nextSlot()
		if err := makeBlankFile(dir, source, &st); err != nil {
			return err
		}
		defer func() { _ = unix.Unlinkat(dir, source, 0) }()
	}
	mount, err := r.mount(dir, source, target)
	if err == nil {
		r.id, err = Identify(mount)
	}
	return err
}

// makeBlankFile makes a file that cannot be opened, with the size and time of
// the one it will hide, so that git and make see no change.
func makeBlankFile(dir int, name string, like *unix.Stat_t) error {
	fd, err := unix.Openat(dir, name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, like.Mode&unix.S_IXUSR)
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(fd)
	return errors.Join(unix.Ftruncate(fd, like.Size), unix.UtimesNanoAt(dir, name, []unix.Timespec{like.Mtim, like.Mtim}, 0))
}

// mask makes what cannot be opened, unless something has its place or no file can.
func (r *root) mask(name string, m wire.Mask) error {
	dir, err := kernel.MakeFolders(r.fd, path.Dir(name), 0o755)
	if err == nil {
		defer kernel.CloseFDs(dir)
		like := unix.Stat_t{Size: m.Size, Mtim: unix.NsecToTimespec(m.Modified)}
		if m.Executable {
			like.Mode = unix.S_IXUSR
		}
		if m.IsDir {
			err = unix.Mkdirat(dir, path.Base(name), 0)
		} else {
			err = makeBlankFile(dir, path.Base(name), &like)
		}
	}
	if err != nil && !errors.Is(err, unix.EEXIST) && !errors.Is(err, unix.ENAMETOOLONG) && !kernel.IsGone(err) {
		return &os.PathError{Op: "mask", Path: name, Err: err}
	}
	return nil
}

// mount binds source, a name in dir, onto target, read-only.
func (r *raised) mount(dir int, source string, target int) (int, error) {
	tree, err := kernel.CloneTree(dir, source, kernel.AttrReadOnly)
	if err != nil {
		return -1, err
	}
	if err := kernel.Attach(tree, target); err != nil {
		kernel.CloseFDs(tree)
		return -1, err
	}
	r.mounts = append(r.mounts, tree)
	return tree, nil
}
