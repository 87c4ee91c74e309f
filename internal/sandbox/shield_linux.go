package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// A shield is a mount that protects one path.
type shield struct {
	Path string
	Kind shieldKind
}

type shieldKind uint8

const (
	shieldPin      shieldKind = iota // the folder cannot be renamed or removed
	shieldReadOnly                   // bound onto itself, read-only
	shieldMask                       // covered by something that cannot be opened
)

// A shieldRequest names every shield that should be up, parents first.
type shieldRequest struct {
	Want []shield
	// Prune takes the others down. It is for when no command is running: a mask
	// follows its file, as when an editor renames it to a backup.
	Prune bool
}

// raised is a shield that is up, or was.
type raised struct {
	mounts []int // outermost first; held open, so that their ids stay theirs
	slot   string
	id     shieldID
}

// A shieldID is what a path leads to while its shield is up.
type shieldID struct {
	Mount uint64
	File  fileID
}

// shields is a supervisor's record of its shields.
type shields struct {
	root     *root
	up       map[shield]raised
	replaced []raised
	slots    int
}

// apply checks every wanted shield, and returns the paths of those it had to raise.
func (s *shields) apply(request shieldRequest) (paths []string, err error) {
	if request.Prune {
		s.prune(request.Want)
	}
	for _, want := range request.Want {
		isNew, err := s.ensure(want)
		// If it went meanwhile, the host will hear of what takes its place.
		// What a supervisor may not reach, no command may.
		if err != nil && !isGone(err) && !errors.Is(err, unix.EACCES) {
			return nil, fmt.Errorf("protecting %s: %w", want.Path, err)
		}
		if isNew && want.Kind != shieldPin {
			paths = append(paths, want.Path)
		}
	}
	return paths, nil
}

// settled returns the id of each wanted shield, unless there are others that have
// yet to be taken down.
func (s *shields) settled(want []shield) (ids []shieldID, ok bool) {
	for _, w := range want {
		ids = append(ids, s.up[w].id)
	}
	return ids, len(s.replaced) == 0 && len(s.up) == len(want)
}

// A shieldView lets the host check for itself, as a supervisor would, that the
// shields are still as it was last told.
type shieldView struct {
	root    *os.File // the supervisor's
	settled bool
	up      []shield
	ids     []shieldID
}

func (v *shieldView) shows(want []shield) bool {
	if !v.settled || !slices.Equal(want, v.up) {
		return false
	}
	return control(v.root, func(root int) error {
		for i, w := range want {
			target, err := openShielded(root, w.Path)
			if err != nil {
				return err
			}
			id, err := identify(target)
			if closeFDs(target); err != nil || id != v.ids[i] {
				return ErrStale
			}
		}
		return nil
	}) == nil
}

func openShielded(root int, name string) (int, error) {
	return openExact(root, name, unix.O_PATH|unix.O_NOFOLLOW)
}

func (s *shields) prune(want []shield) {
	wanted := make(map[shield]bool, len(want))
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
	key := shield{name, shieldReadOnly}
	s.lower(s.up[key])
	delete(s.up, key)
}

func (s *shields) lower(r raised) {
	for _, mount := range slices.Backward(r.mounts) {
		_ = unix.Unmount(fdPath(mount), unix.MNT_DETACH) // it may have gone with its file
	}
	closeFDs(r.mounts...)
	if r.slot != "" {
		_ = unix.Unlinkat(s.root.backstage, r.slot, unix.AT_REMOVEDIR)
	}
}

func (s *shields) ensure(want shield) (isNew bool, err error) {
	target, err := openShielded(s.root.fd, want.Path)
	if err != nil {
		return false, err
	}
	defer closeFDs(target)
	id, err := identify(target)
	old, had := s.up[want]
	if err != nil || had && old.id == id {
		return false, err
	}
	r := raised{id: id}
	if want.Kind == shieldPin {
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

func identify(fd int) (shieldID, error) {
	var st unix.Statx_t
	err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_MNT_ID, &st)
	return shieldID{st.Mnt_id, fileID{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino}}, err
}

func (s *shields) nextSlot() string {
	s.slots++
	return strconv.Itoa(s.slots)
}

// pin makes a folder a mount point, which the kernel will not rename or remove.
// It does so in a second view of the folder, backstage: a mount where commands
// see it would make every rename in or out of it fail.
func (s *shields) pin(folder int, r *raised) error {
	r.slot = s.nextSlot()
	target, err := makeFolders(s.root.backstage, r.slot, 0)
	if err != nil {
		return err
	}
	defer closeFDs(target)
	view, err := r.mount(folder, "", target)
	if errors.Is(err, unix.EINVAL) {
		var st unix.Stat_t
		if unix.Fstat(folder, &st) == nil && !isDir(&st) {
			return unix.ENOTDIR
		}
	}
	if err != nil {
		return err
	}
	_, err = r.mount(s.root.backstage, blankFolder, view)
	return err
}

// blankFolder is backstage, empty and closed to all.
const blankFolder = "blank"

func (s *shields) cover(target int, kind shieldKind, r *raised) error {
	var st unix.Stat_t
	if err := unix.Fstat(target, &st); err != nil {
		return err
	}
	dir, source := s.root.backstage, blankFolder
	switch {
	case kind == shieldReadOnly:
		dir, source = target, ""
	case !isDir(&st):
		source = s.nextSlot()
		if err := makeBlankFile(dir, source, &st); err != nil {
			return err
		}
		defer func() { _ = unix.Unlinkat(dir, source, 0) }()
	}
	mount, err := r.mount(dir, source, target)
	if err == nil {
		r.id, err = identify(mount)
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
	defer closeFDs(fd)
	return errors.Join(unix.Ftruncate(fd, like.Size), unix.UtimesNanoAt(dir, name, []unix.Timespec{like.Mtim, like.Mtim}, 0))
}

// mask makes what cannot be opened, unless something has its place or no file can.
func (r *root) mask(name string, m Mask) error {
	dir, err := makeFolders(r.fd, path.Dir(name), 0o755)
	if err == nil {
		defer closeFDs(dir)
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
	if err != nil && !errors.Is(err, unix.EEXIST) && !errors.Is(err, unix.ENAMETOOLONG) && !isGone(err) {
		return &os.PathError{Op: "mask", Path: name, Err: err}
	}
	return nil
}

// mount binds source, a name in dir, onto target, read-only.
func (r *raised) mount(dir int, source string, target int) (int, error) {
	tree, err := cloneTree(dir, source, attrReadOnly)
	if err != nil {
		return -1, err
	}
	if err := attach(tree, target); err != nil {
		closeFDs(tree)
		return -1, err
	}
	r.mounts = append(r.mounts, tree)
	return tree, nil
}
