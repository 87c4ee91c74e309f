package helper

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// newRootAt is where a keeper builds the new root. It keeps the host's view
// around it, since starting a runner may need the host's libraries. Nothing
// that can be granted lies beneath this folder.
const newRootAt = "/dev/pts"

var deviceLinks = map[string]string{
	"/dev/fd": "/proc/self/fd", "/dev/ptmx": "pts/ptmx",
	"/dev/stdin": "/proc/self/fd/0", "/dev/stdout": "/proc/self/fd/1", "/dev/stderr": "/proc/self/fd/2",
}

// A root is a space's file system, as its keeper holds it.
type root struct {
	fd   int
	home int
	// homeAt is the second path of the private home, once it is there.
	homeAt string
	// private is its parent's private folders, until a branch mounts them, or else -1.
	private int
	// internal holds what commands must not reach. It is mounted at /proc,
	// where each runner covers it.
	internal int
	// scaffolds hold only mount points, and are read-only once built.
	scaffolds map[string]int
	overlays  map[string]int // by the folder that each covers
}

// newRoot mounts an empty root.
func newRoot(isBranch bool) (r *root, err error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return nil, fmt.Errorf("%w: mounting in a user namespace: %w", wire.ErrNoMounts, err)
	}
	r = &root{private: -1, scaffolds: map[string]int{}}
	if isBranch { // before the new root covers the old one
		r.private, err = kernel.CloneTree(unix.AT_FDCWD, newRootAt+privateAt, kernel.AttrWritable)
	}
	if err == nil {
		err = r.mountBase()
	}
	if errors.Is(err, os.ErrPermission) || errors.Is(err, unix.ENOSYS) {
		return nil, fmt.Errorf("%w: %w", wire.ErrNoMounts, err)
	}
	return r, err
}

func (r *root) build(l wire.Layout) error {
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
	for _, name := range l.Hidden {
		if err := r.hide(name); err != nil {
			return fmt.Errorf("hiding %s: %w", name, err)
		}
	}
	if err := r.writeHome(l.Home); err != nil {
		return err
	}
	for _, fd := range r.scaffolds {
		if err := kernel.MakeReadOnly(fd); err != nil {
			return err
		}
	}
	return nil
}

// furnish makes the folders, links and masks that no mount shows.
func (r *root) furnish(l wire.Layout) error {
	for _, name := range l.Folders {
		if wire.InsideMount(name, l.Mounts) {
			continue
		}
		if err := r.scaffold(name + "/"); err != nil {
			return err
		}
		fd, err := kernel.MakeFolders(r.fd, name, 0o755)
		if err != nil {
			return err
		}
		kernel.CloseFDs(fd)
	}
	for name, target := range l.Links {
		if wire.InsideMount(name, l.Mounts) {
			continue
		}
		if err := errors.Join(r.scaffold(name), r.link(name, target)); err != nil {
			return err
		}
	}
	for name, m := range l.Masks {
		if wire.InsideMount(name, l.Mounts) {
			continue
		}
		if err := errors.Join(r.scaffold(name), r.mask(name, m)); err != nil {
			return err
		}
	}
	return nil
}

func (r *root) mountBase() (err error) {
	if r.fd, err = kernel.NewFS("tmpfs", kernel.AttrWritable, "mode=0755"); err != nil {
		return err
	}
	r.scaffolds["/"] = r.fd
	if err := unix.MoveMount(r.fd, "", unix.AT_FDCWD, newRootAt, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return &os.PathError{Op: "mount", Path: newRootAt, Err: err}
	}
	// Runners have their own copies of the root, which later mounts must reach.
	if err := unix.Mount("", newRootAt, "", unix.MS_SHARED, ""); err != nil {
		return os.NewSyscallError("sharing the root", err)
	}
	if r.internal, err = kernel.NewFS("tmpfs", kernel.AttrWritable, "mode=0700"); err != nil {
		return err
	}
	return errors.Join(
		r.place(r.internal, "/proc"),
		unix.Mkdirat(r.internal, closedFolder, 0),
		unix.Mknodat(r.internal, closedFile, unix.S_IFREG, 0))
}

func (r *root) mountDevices() error {
	for _, name := range kernel.Devices {
		if err := r.bind(unix.AT_FDCWD, name, name, kernel.AttrDevice); err != nil {
			return fmt.Errorf("mounting %s: %w", name, err)
		}
	}
	for name, target := range deviceLinks {
		if err := r.link(name, target); err != nil {
			return err
		}
	}
	terminals, err := kernel.NewFS("devpts", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NOEXEC,
		"ptmxmode=0666", "mode=0620")
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(terminals)
	return r.place(terminals, "/dev/pts")
}

// privateAt is where a root has the file system of its private folders.
const privateAt = "/proc/private"

// privateStore returns one tmpfs for the private folders, so that one size bounds
// them all.
func privateStore(size int64) (int, error) {
	options := []string{"mode=0700"}
	if size > 0 {
		// Empty files take memory too.
		options = append(options, "size="+strconv.FormatInt(size, 10),
			"nr_inodes="+strconv.FormatInt(1024+size/1024, 10))
	}
	return kernel.NewFS("tmpfs", kernel.AttrWritable, options...)
}

func (r *root) mountPrivate(size int64) (err error) {
	store := r.private
	if store < 0 {
		if store, err = privateStore(size); err != nil {
			return err
		}
	}
	defer kernel.CloseFDs(store)
	if err := r.place(store, privateAt); err != nil {
		return err
	}
	for _, name := range wire.PrivateFolders {
		mode := uint32(0o1777)
		if name == wire.Home {
			mode = 0o700
		}
		base := path.Base(name)
		if unix.Mkdirat(store, base, mode) == nil { // a branch finds it there
			err = unix.Fchmodat(store, base, mode, 0)
		}
		if err := errors.Join(err, r.bind(store, base, name, kernel.AttrWritable)); err != nil {
			return fmt.Errorf("mounting %s: %w", name, err)
		}
	}
	if err := unix.Mkdirat(store, wire.SocketNotes, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	r.home, err = kernel.OpenExact(r.fd, wire.Home, unix.O_PATH)
	return err
}

func (r *root) mountGrant(m wire.PinnedMount, all []wire.PinnedMount) error {
	source, err := r.openGrant(m)
	if err != nil {
		if errors.Is(err, unix.EACCES) && !m.Write && m.Fixed {
			return nil // commands could not have reached it either
		}
		return explainAccess(err)
	}
	defer kernel.CloseFDs(source)
	attr := uint64(kernel.AttrReadOnly)
	if m.Write {
		attr = kernel.AttrWritable
		if err := unix.Access(kernel.FDPath(source), unix.W_OK); os.Geteuid() == 0 && errors.Is(err, unix.EACCES) {
			return explainAccess(err)
		}
	}
	if !wire.InsideMount(path.Dir(m.Path), all) {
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
func (r *root) openGrant(m wire.PinnedMount) (int, error) {
	if fd, err := r.overlaid(m.Path); fd >= 0 || err != nil {
		return fd, err
	}
	fd, err := kernel.OpenExact(unix.AT_FDCWD, m.HostPath(), unix.O_PATH)
	if err != nil {
		return -1, err
	}
	var st unix.Stat_t
	if err = unix.Fstat(fd, &st); err == nil && kernel.StampOf(&st).ID != m.ID {
		err = errors.New("it was replaced while the sandbox was being built; try again")
	}
	if err != nil {
		kernel.CloseFDs(fd)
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
	if r.homeAt != "" && disk.Within(r.homeAt, name) {
		return nil // showHome has seen to it
	}
	for _, private := range []string{wire.Tmp, wire.Shm} {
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
	fd, err := kernel.NewFS("tmpfs", kernel.AttrWritable, "mode=0755")
	if err != nil {
		return err
	}
	r.scaffolds[dir] = fd
	return r.place(fd, dir)
}

// bind shows source, a name in dir, at name in the root.
func (r *root) bind(dir int, source, name string, attr uint64) error {
	tree, err := kernel.CloneTree(dir, source, attr)
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(tree)
	return r.place(tree, name)
}

// place attaches tree at name, making the mount point if there is none.
func (r *root) place(tree int, name string) error {
	target, err := kernel.OpenExact(r.fd, name, unix.O_PATH)
	if errors.Is(err, unix.ENOENT) {
		target, err = r.makeMountPoint(tree, name)
	}
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(target)
	return kernel.Attach(tree, target)
}

func (r *root) makeMountPoint(tree int, name string) (int, error) {
	var st unix.Stat_t
	if err := unix.Fstat(tree, &st); err != nil {
		return -1, err
	}
	if kernel.IsDir(&st) {
		return kernel.MakeFolder(r.fd, name, 0o755)
	}
	dir, err := kernel.MakeFolders(r.fd, path.Dir(name), 0o755)
	if err != nil {
		return -1, err
	}
	defer kernel.CloseFDs(dir)
	return kernel.OpenExact(dir, path.Base(name), unix.O_CREAT|unix.O_EXCL|unix.O_RDONLY)
}

// link makes a symlink, unless something has its place.
func (r *root) link(name, target string) error {
	dir, err := kernel.MakeFolders(r.fd, path.Dir(name), 0o755)
	if err == nil {
		err = unix.Symlinkat(target, dir, path.Base(name))
		kernel.CloseFDs(dir)
	}
	if err != nil && !errors.Is(err, unix.EEXIST) && !kernel.IsGone(err) {
		return &os.PathError{Op: "symlink", Path: name, Err: err}
	}
	return nil
}
