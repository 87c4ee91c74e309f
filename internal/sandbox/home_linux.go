package sandbox

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// showHome mounts the private home at its second path, and prepares the folders in
// it that lead to what l shows there.
func (r *root) showHome(l layout) error {
	if l.HomeAt == "" {
		return nil
	}
	if err := r.scaffold(l.HomeAt); err != nil {
		return err
	}
	if err := r.bind(r.home, "", l.HomeAt, attrWritable); err != nil {
		return fmt.Errorf("mounting the private home at %s: %w", l.HomeAt, err)
	}
	r.homeAt = l.HomeAt

	readOnly, pinned := waysInHome(l)
	for _, dir := range readOnly {
		if err := r.mountScaffold(dir); err != nil {
			return err
		}
	}
	for _, dir := range pinned {
		fd, err := makeFolders(r.fd, dir, 0o700)
		if err != nil {
			return err
		}
		err = r.bind(fd, "", dir, attrWritable)
		closeFDs(fd)
		if err != nil {
			return err
		}
	}
	return nil
}

// waysInHome returns the folders of the home that lead to what l shows there, parents
// first. Those that hold the user's work, such as ~/src, are read-only, or a write
// beside a grant would seem to work. Programs write to the others, such as ~/.config,
// so these are only kept from moving: protections go by path.
func waysInHome(l layout) (readOnly, pinned []string) {
	isReadOnly := map[string]bool{}
	add := func(dir string, holdsWork bool) {
		for ; dir != l.HomeAt && within(dir, l.HomeAt); dir = path.Dir(dir) {
			isReadOnly[dir] = isReadOnly[dir] || holdsWork && path.Dir(dir) == l.HomeAt
		}
	}
	for _, m := range l.Mounts {
		if !insideMount(path.Dir(m.Path), l.Mounts) {
			add(path.Dir(m.Path), !m.Fixed && !strings.HasPrefix(m.Path, l.HomeAt+"/."))
		}
	}
	for _, name := range l.Folders {
		if !insideMount(name, l.Mounts) {
			add(name, true)
		}
	}
	for name := range l.Masks {
		if !insideMount(name, l.Mounts) {
			add(path.Dir(name), true)
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(isReadOnly)) {
		if isReadOnly[dir] {
			readOnly = append(readOnly, dir)
		} else if !slices.ContainsFunc(readOnly, func(top string) bool { return within(dir, top) }) {
			pinned = append(pinned, dir)
		}
	}
	return readOnly, pinned
}

// guardBeneathHome makes up for Landlock, which gives the mounts beneath the private
// home all the rights that the home has: their sockets and FIFOs are masked instead.
func (ix *index) guardBeneathHome(l layout) {
	ix.abi = min(ix.abi, abiSockets-1)
	protect := ix.protect
	ix.protect = func(name string, isDir bool) (Protection, bool) {
		inWritable := func(m pinnedMount) bool { return m.Write && within(name, m.Path) }
		if !isDir && within(name, l.HomeAt) && !slices.ContainsFunc(l.Mounts, inWritable) && isFIFO(name) {
			return Hidden, false
		}
		return protect(name, isDir)
	}
}

func isFIFO(name string) bool {
	var st unix.Stat_t
	return unix.Lstat(name, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFIFO
}

// OpenHome opens the private home, without the mounts beneath [Plan.HomeAt]. Commands
// may have put anything in it.
func (s *Space) OpenHome() (*os.Root, error) {
	if s.isBasic() {
		return os.OpenRoot(s.plan.Basic.Home())
	}
	raw, err := s.supervisor.view.root.SyscallConn()
	if err != nil {
		return nil, err
	}
	var home *os.Root
	closed := raw.Control(func(fd uintptr) { home, err = os.OpenRoot(fdPath(int(fd)) + Home) })
	return home, errors.Join(closed, err)
}

// writeHome replaces files of the private home. Commands may have put anything
// in their place.
func (r *root) writeHome(files map[string][]byte) error {
	home, err := os.OpenRoot(fdPath(r.home))
	if err != nil {
		return err
	}
	defer func() { _ = home.Close() }()
	for name, content := range files {
		next := name + "." + rand.Text() // branches share the home
		err := home.MkdirAll(path.Dir(name), 0o700)
		if err == nil {
			err = writeNew(home, next, content)
		}
		if err == nil {
			err = home.Rename(next, name)
		}
		if err != nil {
			return fmt.Errorf("writing to the private home: %w", err)
		}
	}
	return nil
}

func writeNew(dir *os.Root, name string, content []byte) error {
	mode := os.FileMode(0o600)
	if bytes.HasPrefix(content, []byte("#!")) {
		mode = 0o700
	}
	f, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}
