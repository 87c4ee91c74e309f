package helper

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// mountOverlays mounts each out of sight, for grants to be bound from.
func (r *root) mountOverlays(overlays []wire.Overlay) error {
	r.overlays = map[string]int{}
	for i, o := range overlays {
		fd, err := newOverlay(o)
		if errors.Is(err, unix.EINVAL) {
			err = fmt.Errorf("%w; the folder must hold no mount point, and %s must be on a local file system that is not an overlay", err, o.Upper)
		}
		if err == nil {
			err = r.place(fd, "/proc/overlay"+strconv.Itoa(i))
		}
		if err != nil {
			return fmt.Errorf("%w on %s: %w", wire.ErrNoOverlay, o.Folder, err)
		}
		r.overlays[o.Folder] = fd
	}
	return nil
}

func newOverlay(o wire.Overlay) (int, error) {
	var names []string
	for _, dir := range []string{o.Lower, o.Folder, o.Upper, o.Work} {
		fd, err := kernel.OpenExact(unix.AT_FDCWD, dir, unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			return -1, err
		}
		defer kernel.CloseFDs(fd)
		names = append(names, kernel.FDPath(fd)) // which needs no escaping, and follows no link
	}
	// Unless it is volatile, unmounting syncs the whole of the host's file system.
	return kernel.NewFS("overlay", kernel.AttrWritable, "userxattr", "volatile", "lowerdir="+names[0]+":"+names[1],
		"upperdir="+names[2], "workdir="+names[3])
}

// overlaid opens name in the overlay that covers it. It returns -1 if none does.
func (r *root) overlaid(name string) (int, error) {
	for folder, fd := range r.overlays {
		if disk.Within(folder, name) {
			return kernel.OpenExact(fd, name[len(folder):], unix.O_PATH)
		}
	}
	return -1, nil
}

// showOverlays puts in place those that lie inside a read-only grant.
func (r *root) showOverlays(m wire.Mount) error {
	for folder, fd := range r.overlays {
		if folder != m.Path && disk.Within(m.Path, folder) {
			if err := r.bind(fd, "", folder, kernel.AttrReadOnly); err != nil {
				return err
			}
		}
	}
	return nil
}
