package helper

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// A basicKeeper is the keeper where there are no namespaces. It owns the private
// folders, and inherits what runners leave behind. It clears up both when the host
// goes, however the host went.
type basicKeeper struct {
	starter thread // with no capability, and under the runners' Landlock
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
	k := &basicKeeper{starter: newThread(), runners: map[int]bool{}}
	err = errors.Join(kernel.BecomeReaper(), furnish(setup))
	if err == nil {
		err = k.starter.do(func() error { return confineRunners(setup.Landlock) })
	}
	for err = errors.Join(err, wire.Reply(c, wire.Answer{}, err)); err == nil; {
		var request wire.KeeperRequest
		var fds []int
		if request, fds, err = wire.Receive[wire.KeeperRequest](c); err == nil {
			err = k.serve(c, request, fds)
		}
	}
	return err
}

func furnish(setup wire.BasicKeeperSetup) error {
	for _, name := range append([]string{wire.SocketNotes}, wire.PrivateFolders...) {
		if err := os.Mkdir(path.Join(setup.Private, path.Base(name)), 0o700); err != nil {
			return err
		}
	}
	home, err := kernel.OpenExact(unix.AT_FDCWD, path.Join(setup.Private, path.Base(wire.Home)), unix.O_PATH)
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(home)
	r := &root{fd: home, home: home}
	for name, target := range setup.HomeLinks {
		if err := r.link(name, target); err != nil {
			return err
		}
	}
	return r.writeHome(setup.Home)
}

// confineRunners confines the thread that starts them. A runner could not do that for
// itself: its threads would each get a Landlock of their own, and only the one that
// started a command could look into it.
func confineRunners(landlock *kernel.Ruleset) error {
	// This needs CAP_SETPCAP. Without it, no_new_privs is what keeps a program
	// from gaining any capability, even as root.
	_ = kernel.NarrowInheritance()
	if err := errors.Join(kernel.DropCaps(), kernel.ForbidNewPrivileges()); err != nil || landlock == nil {
		return err
	}
	for _, name := range ownFiles() {
		landlock.Rules = append(landlock.Rules, kernel.Rule{Path: name, Rights: kernel.MayRead | kernel.MayExecute})
	}
	return landlock.Enforce()
}

// ownFiles returns what it takes to start this program again.
func ownFiles() []string {
	files := []string{"/etc/ld.so.cache"}
	mappings, _ := os.ReadFile("/proc/self/maps") // without it, starting a runner says what is missing
	for line := range strings.Lines(string(mappings)) {
		if at := strings.IndexByte(line, '/'); at >= 0 {
			files = append(files, strings.TrimSuffix(line[at:], "\n"))
		}
	}
	return append(slices.Compact(files), kernel.OwnProgram)
}

func (k *basicKeeper) serve(c *wire.Conn, request wire.KeeperRequest, fds []int) error {
	defer kernel.CloseFDs(fds...)
	switch {
	case request.Runner && len(fds) == 1:
		return k.starter.do(func() error {
			pid, h, err := Start(roleRunner, fds[0], &syscall.SysProcAttr{})
			if err == nil {
				k.runners[pid] = true
			}
			return wire.ReplyFD(c, int(h), err)
		})
	case request.Sweep:
		kernel.KillChildren(k.runners)
		return wire.Reply(c, wire.Answer{}, nil)
	}
	return serveSockets(c, request)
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
