package helper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// A basicKeeper is the basic tier's keeper. It owns the private folders, and
// inherits what runners leave behind. It clears up both when the host goes,
// however the host went.
type basicKeeper struct {
	root    *root
	runners map[int]bool
}

func serveBasicKeeper(c *wire.Conn) error {
	setup, _, err := wire.Receive[wire.BasicKeeperSetup](c)
	if err != nil {
		return err
	}
	if err := os.Mkdir(setup.Private, 0o700); err != nil {
		return errors.Join(err, wire.Reply(c, wire.Answer{}, err))
	}
	defer removeTree(setup.Private)
	defer kernel.KillChildren(nil)
	k := &basicKeeper{runners: map[int]bool{}}
	err = errors.Join(kernel.BecomeReaper(), k.furnish(setup))
	for err = errors.Join(err, wire.Reply(c, wire.Answer{}, err)); err == nil; {
		var request wire.KeeperRequest
		var fds []int
		if request, fds, err = wire.Receive[wire.KeeperRequest](c); err == nil {
			err = k.serve(c, request, fds)
		}
	}
	return err
}

func (k *basicKeeper) furnish(setup wire.BasicKeeperSetup) error {
	if err := errors.Join(os.Mkdir(setup.Tmp, 0o700), os.Mkdir(setup.Home, 0o700)); err != nil {
		return err
	}
	home, err := kernel.OpenExact(unix.AT_FDCWD, setup.Home, unix.O_PATH)
	k.root = &root{fd: home, home: home}
	for name, target := range setup.HomeLinks {
		if err == nil {
			err = k.root.link(name, target)
		}
	}
	return err
}

func (k *basicKeeper) serve(c *wire.Conn, request wire.KeeperRequest, fds []int) error {
	defer kernel.CloseFDs(fds...)
	switch {
	case request.Runner && len(fds) == 1:
		pid, h, err := Start(roleRunner, fds[0], &syscall.SysProcAttr{})
		if err == nil {
			k.runners[pid] = true
		}
		return wire.ReplyFD(c, int(h), err)
	case request.Sweep:
		kernel.KillChildren(k.runners)
		return wire.Reply(c, wire.Answer{}, nil)
	case request.Sockets:
		return replySockets(c)
	case request.Listen != "":
		fd, err := kernel.Listen(request.Listen)
		return wire.ReplyFD(c, fd, err)
	case request.OpenFolder != "":
		fd, err := OpenFolder(request.OpenFolder)
		return wire.ReplyFD(c, fd, err)
	case request.Quarantine != nil:
		reopenFolders(request.Quarantine.Path)
		movedTo, err := MoveAway(*request.Quarantine)
		return wire.Reply(c, wire.Answer{Paths: []string{movedTo}}, err)
	}
	return wire.Reply(c, wire.Answer{}, k.root.writeHome(request.Home))
}

// reopenFolders lets the user change the folder that holds name, whatever mode a
// command left on it.
func reopenFolders(name string) {
	dir, err := kernel.OpenExact(unix.AT_FDCWD, path.Dir(name), unix.O_PATH|unix.O_DIRECTORY)
	defer kernel.CloseFDs(dir)
	var st unix.Stat_t
	if err == nil && unix.Fstat(dir, &st) == nil && st.Mode&unix.S_IRWXU != unix.S_IRWXU {
		_ = unix.Chmod(kernel.FDPath(dir), st.Mode&0o7777|unix.S_IRWXU) // moving it will say if this failed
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

// enterBasic gives up all that a process can without namespaces.
func (r *runner) enterBasic(setup *wire.RunnerSetup) (err error) {
	if err := errors.Join(kernel.BecomeReaper(), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)); err != nil {
		return err
	}
	if setup.Basic.Terminal {
		if r.terminal, err = kernel.OpenTerminal(); err != nil {
			return err
		}
		// With this rule /dev/stderr can be opened, and no other terminal.
		if name, err := os.Readlink(kernel.FDPath(r.terminal[1])); err == nil {
			setup.Landlock.Rules = append(setup.Landlock.Rules, kernel.Rule{Path: name, Rights: kernel.MayRead | kernel.MayWrite | kernel.MayControl})
		}
	}
	r.writable = setup.Basic.Writable
	return nil
}

// confineBasic confines the thread that will start the command.
func confineBasic(setup wire.RunnerSetup) error {
	// This needs CAP_SETPCAP. Without it, no_new_privs is what keeps a program
	// from gaining any capability, even as root.
	_ = kernel.NarrowInheritance()
	if err := errors.Join(kernel.DropCaps(), kernel.ForbidNewPrivileges()); err != nil {
		return err
	}
	for _, name := range setup.Basic.Writable {
		if err := unix.Access(name, unix.W_OK); os.Geteuid() == 0 && errors.Is(err, unix.EACCES) {
			return fmt.Errorf("writing to %s: %w", name, explainAccess(err))
		}
	}
	if err := setup.Landlock.Enforce(); err != nil {
		return err
	}
	if err := kernel.FilterSyscalls(); err != nil {
		return err
	}
	_, err := kernel.BasicFilter(setup.Basic.Sockets, setup.Landlock.ABI).Install(0)
	return err
}
