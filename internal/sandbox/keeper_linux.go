package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A keeper is the basic tier's supervisor. It owns the private folders, and
// inherits what runners leave behind. It clears up both when the host goes,
// however the host went.
type keeper struct {
	root    *root
	runners map[int]bool
}

// A keeperSetup is a keeper's first message.
type keeperSetup struct {
	Private, Tmp, Home string
	HomeLinks          map[string]string // by path in the home
}

func startKeeper(b *Basic, links map[string]string) (*supervisor, error) {
	setup := keeperSetup{b.private, b.Tmp(), b.Home(), map[string]string{}}
	for name, target := range links {
		if within(name, setup.Home) {
			setup.HomeLinks[strings.TrimPrefix(name, setup.Home)] = target
		}
	}
	h, err := startChild(roleKeeper, &syscall.SysProcAttr{})
	if err != nil {
		return nil, err
	}
	s := &supervisor{helper: h, isKeeper: true}
	if _, _, err := call(s.conn, setup, 0); err != nil {
		s.destroy()
		return nil, fmt.Errorf("building the sandbox: %w", withInitHint(err))
	}
	return s, nil
}

func serveKeeper(c *conn) error {
	setup, _, err := receive[keeperSetup](c)
	if err != nil {
		return err
	}
	if err := os.Mkdir(setup.Private, 0o700); err != nil {
		return errors.Join(err, reply(c, answer{}, err))
	}
	defer removeTree(setup.Private)
	defer killChildren(nil)
	k := &keeper{runners: map[int]bool{}}
	err = errors.Join(becomeReaper(), k.furnish(setup))
	for err = errors.Join(err, reply(c, answer{}, err)); err == nil; {
		var request spaceRequest
		var fds []int
		if request, fds, err = receive[spaceRequest](c); err == nil {
			err = k.serve(c, request, fds)
		}
	}
	return err
}

func (k *keeper) furnish(setup keeperSetup) error {
	if err := errors.Join(os.Mkdir(setup.Tmp, 0o700), os.Mkdir(setup.Home, 0o700)); err != nil {
		return err
	}
	home, err := openExact(unix.AT_FDCWD, setup.Home, unix.O_PATH)
	k.root = &root{fd: home, home: home}
	for name, target := range setup.HomeLinks {
		if err == nil {
			err = k.root.link(name, target)
		}
	}
	return err
}

func (k *keeper) serve(c *conn, request spaceRequest, fds []int) error {
	defer closeFDs(fds...)
	switch {
	case request.Runner && len(fds) == 1:
		pid, h, err := startHelper(roleRunner, fds[0], &syscall.SysProcAttr{})
		if err == nil {
			k.runners[pid] = true
		}
		return replyFD(c, int(h), err)
	case request.Sweep:
		killChildren(k.runners)
		return reply(c, answer{}, nil)
	case request.Sockets:
		return replySockets(c)
	case request.Listen != "":
		fd, err := listen(request.Listen)
		return replyFD(c, fd, err)
	case request.OpenFolder != "":
		fd, err := openFolder(request.OpenFolder)
		return replyFD(c, fd, err)
	case request.Quarantine != nil:
		reopenFolders(request.Quarantine.Path)
		movedTo, err := moveAway(*request.Quarantine)
		return reply(c, answer{Paths: []string{movedTo}}, err)
	}
	return reply(c, answer{}, k.root.writeHome(request.Home))
}

// reopenFolders lets the user change the folder that holds name, whatever mode a
// command left on it.
func reopenFolders(name string) {
	dir, err := openExact(unix.AT_FDCWD, path.Dir(name), unix.O_PATH|unix.O_DIRECTORY)
	defer closeFDs(dir)
	var st unix.Stat_t
	if err == nil && unix.Fstat(dir, &st) == nil && st.Mode&unix.S_IRWXU != unix.S_IRWXU {
		_ = unix.Chmod(fdPath(dir), st.Mode&0o7777|unix.S_IRWXU) // moving it will say if this failed
	}
}

// removeTree removes what it can. Go, for one, leaves folders read-only.
func removeTree(dir string) {
	if os.RemoveAll(dir) == nil {
		return
	}
	if tree, err := os.OpenRoot(dir); err == nil {
		_ = fs.WalkDir(tree.FS(), ".", func(name string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.IsDir() {
				_ = tree.Chmod(name, 0o700)
			}
			return nil
		})
		_ = tree.Close()
	}
	_ = os.RemoveAll(dir)
}
