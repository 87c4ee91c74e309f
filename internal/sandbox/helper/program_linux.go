package helper

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// A program is an executable that a runner holds open between the host's check
// and its start.
type program struct {
	path, real string
	fd         int
	stamp      kernel.Stamp
}

// findProgram also moves the runner to the command's folder.
func findProgram(request wire.LookupRequest) (*program, error) {
	if err := unix.Chdir(request.Dir); err != nil {
		return nil, &wire.LookupError{Path: request.Dir, IsDir: true, Err: kernel.ErrnoOf(err)}
	}
	if strings.Contains(request.Name, "/") {
		return openProgram(request.Name)
	}
	var failure error = &wire.LookupError{Path: request.Name, Err: unix.ENOENT}
	for _, dir := range filepath.SplitList(request.Path) {
		if !filepath.IsAbs(dir) {
			continue // the folder that a command runs in must not choose its program
		}
		p, err := openProgram(filepath.Join(dir, request.Name))
		if err == nil {
			return p, nil
		}
		if kernel.IsGone(failure) && !kernel.IsGone(err) && !errors.Is(err, unix.EISDIR) &&
			unix.Access(dir, unix.X_OK) == nil {
			failure = err
		}
	}
	return nil, failure
}

func openProgram(name string) (*program, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &wire.LookupError{Path: name, Err: kernel.ErrnoOf(err)}
	}
	defer kernel.CloseFDs(fd)
	p := &program{path: name}
	if err := p.hold(fd); err != nil {
		return nil, &wire.LookupError{Path: name, Err: kernel.ErrnoOf(err)}
	}
	return p, nil
}

func (p *program) hold(fd int) (err error) {
	var st unix.Stat_t
	switch err := unix.Fstat(fd, &st); {
	case err != nil:
		return err
	case kernel.IsDir(&st):
		return unix.EISDIR
	case st.Mode&unix.S_IFMT != unix.S_IFREG:
		return unix.EACCES
	}
	if err := unix.Access(kernel.FDPath(fd), unix.X_OK); err != nil {
		return err
	}
	if p.real, err = os.Readlink(kernel.FDPath(fd)); err != nil {
		return err
	}
	p.stamp = kernel.StampOf(&st)
	// A fork moves descriptors about just above those it passes on. From 64 up, the
	// kernel would have to grow their table, and sleep for some 10 ms to do so.
	const aboveStdio = 48
	p.fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, aboveStdio)
	return err
}

func (p *program) close() {
	if p != nil {
		kernel.CloseFDs(p.fd)
	}
}

// start runs the file that was opened, provided that it has not changed.
func (p *program) start(args []string, attr *syscall.ProcAttr, writable []string) (int, error) {
	name := p.startName(writable)
	var st unix.Stat_t
	if err := unix.Stat(name, &st); err != nil || kernel.StampOf(&st) != p.stamp {
		return 0, &wire.SwapError{Path: p.real, IsProgram: true}
	}
	pid, err := syscall.ForkExec(name, args, attr)
	if err != nil {
		return 0, &wire.LookupError{Path: p.path, Err: kernel.ErrnoOf(err)}
	}
	return pid, nil
}

// startName picks the name to execute. A binary that a command could replace is
// started by descriptor. A script needs its own name, which it sees as $0.
// Writable lists the writable folders, if no mount tells them apart.
func (p *program) startName(writable []string) string {
	var magic [4]byte
	if _, err := unix.Pread(p.fd, magic[:], 0); err != nil || string(magic[:]) != "\x7fELF" {
		return p.path
	}
	if writable != nil && !slices.ContainsFunc(writable, func(dir string) bool { return disk.Within(dir, p.real) }) {
		return p.real
	}
	var fs unix.Statfs_t
	if unix.Fstatfs(p.fd, &fs) == nil && fs.Flags&unix.ST_RDONLY != 0 {
		return p.real
	}
	return kernel.FDPath(p.fd)
}
