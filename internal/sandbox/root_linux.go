package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// stage is where a supervisor builds the new root. It keeps the host's view
// around it, since starting a runner may need the host's libraries. Nothing
// that can be granted lies beneath this folder.
const stage = "/dev/pts"

var (
	devices     = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
	deviceLinks = map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/ptmx": "pts/ptmx",
		"/dev/stdin": "/proc/self/fd/0", "/dev/stdout": "/proc/self/fd/1", "/dev/stderr": "/proc/self/fd/2",
	}
)

// A layout is the part of a plan that a supervisor builds.
type layout struct {
	Mounts   []pinnedMount // parents first
	Links    map[string]string
	Folders  []string
	Masks    map[string]Mask
	HomeAt   string
	TmpBytes int64
	Overlays []Overlay
}

// A pinnedMount is a Mount and the file that the host found there.
type pinnedMount struct {
	Mount
	ID fileID
}

// A root is a space's file system, as its supervisor holds it.
type root struct {
	fd   int
	home int
	// homeAt is the second path of the private home, once it is there.
	homeAt string
	// private is the trunk's private folders, until a branch mounts them, or else -1.
	private int
	// backstage holds what commands must not reach. It is mounted at /proc,
	// where each runner covers it.
	backstage int
	// scaffolds hold only mount points, and are read-only once built.
	scaffolds map[string]int
	overlays  map[string]int // by the folder that each covers
}

// newRoot mounts an empty root.
func newRoot(isBranch bool) (r *root, err error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return nil, fmt.Errorf("%w: mounting in a user namespace: %w", errNoMounts, err)
	}
	r = &root{private: -1, scaffolds: map[string]int{}}
	if isBranch { // before the new root covers the old one
		r.private, err = cloneTree(unix.AT_FDCWD, stage+privateBackstage, attrWritable)
	}
	if err == nil {
		err = r.mountBase()
	}
	if errors.Is(err, os.ErrPermission) || errors.Is(err, unix.ENOSYS) {
		return nil, fmt.Errorf("%w: %w", errNoMounts, err)
	}
	return r, err
}

func (r *root) build(l layout) error {
	if err := errors.Join(r.mountPrivate(l.TmpBytes), r.mountOverlays(l.Overlays)); err != nil {
		return err
	}
	if err := r.showHome(l); err != nil {
		return err
	}
	for _, m := range l.Mounts {
		if err := r.mountGrant(m, l.Mounts); err != nil {
			return fmt.Errorf("mounting %s: %w", m.Path, err)
		}
	}
	if err := r.furnish(l); err != nil {
		return err
	}
	for _, fd := range r.scaffolds {
		if err := freeze(fd); err != nil {
			return err
		}
	}
	return nil
}

// furnish makes the folders, links and masks that no mount shows.
func (r *root) furnish(l layout) error {
	for _, name := range l.Folders {
		if insideMount(name, l.Mounts) {
			continue
		}
		if err := r.scaffold(name + "/"); err != nil {
			return err
		}
		fd, err := makeFolders(r.fd, name, 0o755)
		if err != nil {
			return err
		}
		closeFDs(fd)
	}
	for name, target := range l.Links {
		if insideMount(name, l.Mounts) {
			continue
		}
		if err := errors.Join(r.scaffold(name), r.link(name, target)); err != nil {
			return err
		}
	}
	for name, m := range l.Masks {
		if insideMount(name, l.Mounts) {
			continue
		}
		if err := errors.Join(r.scaffold(name), r.mask(name, m)); err != nil {
			return err
		}
	}
	return nil
}

// errNoMounts begins the failure of a supervisor that may not mount at all.
var errNoMounts = errors.New("no right to mount")

func insideMount(name string, mounts []pinnedMount) bool {
	return slices.ContainsFunc(mounts, func(m pinnedMount) bool { return within(name, m.Path) })
}

func (r *root) mountBase() (err error) {
	if r.fd, err = newFS("tmpfs", attrWritable, "mode=0755"); err != nil {
		return err
	}
	r.scaffolds["/"] = r.fd
	if err := unix.MoveMount(r.fd, "", unix.AT_FDCWD, stage, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return &os.PathError{Op: "mount", Path: stage, Err: err}
	}
	// Runners have their own copies of the root, which later mounts must reach.
	if err := unix.Mount("", stage, "", unix.MS_SHARED, ""); err != nil {
		return os.NewSyscallError("sharing the root", err)
	}
	if r.backstage, err = newFS("tmpfs", attrWritable, "mode=0700"); err != nil {
		return err
	}
	return errors.Join(r.place(r.backstage, "/proc"), unix.Mkdirat(r.backstage, blankFolder, 0))
}

func (r *root) mountDevices() error {
	for _, name := range devices {
		if err := r.bind(unix.AT_FDCWD, name, name, attrDevice); err != nil {
			return fmt.Errorf("mounting %s: %w", name, err)
		}
	}
	for name, target := range deviceLinks {
		if err := r.link(name, target); err != nil {
			return err
		}
	}
	terminals, err := newFS("devpts", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NOEXEC, "ptmxmode=0666", "mode=0620")
	if err != nil {
		return err
	}
	defer closeFDs(terminals)
	return r.place(terminals, "/dev/pts")
}

// privateBackstage is where a root has the file system of its private folders.
const privateBackstage = "/proc/private"

// privateStore returns one tmpfs for the private folders, so that one size bounds
// them all.
func privateStore(size int64) (int, error) {
	options := []string{"mode=0700"}
	if size > 0 {
		// Empty files take memory too.
		options = append(options, "size="+strconv.FormatInt(size, 10), "nr_inodes="+strconv.FormatInt(1024+size/1024, 10))
	}
	return newFS("tmpfs", attrWritable, options...)
}

func (r *root) mountPrivate(size int64) (err error) {
	store := r.private
	if store < 0 {
		if store, err = privateStore(size); err != nil {
			return err
		}
	}
	defer closeFDs(store)
	if err := r.place(store, privateBackstage); err != nil {
		return err
	}
	for _, name := range privateFolders {
		mode := uint32(0o1777)
		if name == Home {
			mode = 0o700
		}
		base := path.Base(name)
		if unix.Mkdirat(store, base, mode) == nil { // a branch finds it there
			err = unix.Fchmodat(store, base, mode, 0)
		}
		if err := errors.Join(err, r.bind(store, base, name, attrWritable)); err != nil {
			return fmt.Errorf("mounting %s: %w", name, err)
		}
	}
	r.home, err = openExact(r.fd, Home, unix.O_PATH)
	return err
}

func (r *root) mountGrant(m pinnedMount, all []pinnedMount) error {
	source, err := r.openGrant(m)
	if err != nil {
		if errors.Is(err, unix.EACCES) && !m.Write && m.Fixed {
			return nil // commands could not have reached it either
		}
		return explainAccess(err)
	}
	defer closeFDs(source)
	attr := uint64(attrReadOnly)
	if m.Write {
		attr = attrWritable
		if err := unix.Access(fdPath(source), unix.W_OK); os.Geteuid() == 0 && errors.Is(err, unix.EACCES) {
			return explainAccess(err)
		}
	}
	if !insideMount(path.Dir(m.Path), all) {
		if err := r.scaffold(m.Path); err != nil {
			return err
		}
	}
	if err := r.bind(source, "", m.Path, attr); err != nil {
		return err
	}
	return r.showOverlays(m.Mount)
}

// openGrant opens what m is to show.
func (r *root) openGrant(m pinnedMount) (int, error) {
	if fd, err := r.overlaid(m.Path); fd >= 0 || err != nil {
		return fd, err
	}
	fd, err := openExact(unix.AT_FDCWD, m.source(), unix.O_PATH)
	if err != nil {
		return -1, err
	}
	var st unix.Stat_t
	if err = unix.Fstat(fd, &st); err == nil && stampOf(&st).id != m.ID {
		err = errors.New("it was replaced while the sandbox was being built; try again")
	}
	if err != nil {
		closeFDs(fd)
		return -1, err
	}
	return fd, nil
}

func explainAccess(err error) error {
	if os.Geteuid() == 0 && errors.Is(err, unix.EACCES) {
		return fmt.Errorf("%w: a confined root has no power over another user's files; run as their owner", err)
	}
	return err
}

// scaffold keeps the folders that lead to name read-only when they lie in a
// temporary folder. Otherwise a write beside a grant would seem to work, and the
// grant could be moved.
func (r *root) scaffold(name string) error {
	if r.homeAt != "" && within(name, r.homeAt) {
		return nil // showHome has seen to it
	}
	for _, private := range []string{Tmp, shm} {
		rest, inside := strings.CutPrefix(name, private+"/")
		first, _, deeper := strings.Cut(rest, "/")
		top := private + "/" + first
		if _, done := r.scaffolds[top]; !inside || !deeper || done {
			continue
		}
		return r.mountScaffold(top)
	}
	return nil
}

func (r *root) mountScaffold(dir string) error {
	fd, err := newFS("tmpfs", attrWritable, "mode=0755")
	if err != nil {
		return err
	}
	r.scaffolds[dir] = fd
	return r.place(fd, dir)
}

// bind shows source, a name in dir, at name in the root.
func (r *root) bind(dir int, source, name string, attr uint64) error {
	tree, err := cloneTree(dir, source, attr)
	if err != nil {
		return err
	}
	defer closeFDs(tree)
	return r.place(tree, name)
}

// place attaches tree at name, making the mount point if there is none.
func (r *root) place(tree int, name string) error {
	target, err := openExact(r.fd, name, unix.O_PATH)
	if errors.Is(err, unix.ENOENT) {
		target, err = r.makeMountPoint(tree, name)
	}
	if err != nil {
		return err
	}
	defer closeFDs(target)
	return attach(tree, target)
}

func (r *root) makeMountPoint(tree int, name string) (int, error) {
	var st unix.Stat_t
	if err := unix.Fstat(tree, &st); err != nil {
		return -1, err
	}
	if isDir(&st) {
		return makeFolder(r.fd, name, 0o755)
	}
	dir, err := makeFolders(r.fd, path.Dir(name), 0o755)
	if err != nil {
		return -1, err
	}
	defer closeFDs(dir)
	return openExact(dir, path.Base(name), unix.O_CREAT|unix.O_EXCL|unix.O_RDONLY)
}

// link makes a symlink, unless something has its place.
func (r *root) link(name, target string) error {
	dir, err := makeFolders(r.fd, path.Dir(name), 0o755)
	if err == nil {
		err = unix.Symlinkat(target, dir, path.Base(name))
		closeFDs(dir)
	}
	if err != nil && !errors.Is(err, unix.EEXIST) && !isGone(err) {
		return &os.PathError{Op: "symlink", Path: name, Err: err}
	}
	return nil
}
