package helper

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
)

// showHome mounts the private home at its second path, and prepares the folders in
// it that lead to what l shows there.
func (r *root) showHome(l wire.Layout) error {
	if l.HomeAt == "" {
		return nil
	}
	if err := r.scaffold(l.HomeAt); err != nil {
		return err
	}
	if err := r.bind(r.home, "", l.HomeAt, kernel.AttrWritable); err != nil {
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
		fd, err := kernel.MakeFolders(r.fd, dir, 0o700)
		if err != nil {
			return err
		}
		err = r.bind(fd, "", dir, kernel.AttrWritable)
		kernel.CloseFDs(fd)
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
func waysInHome(l wire.Layout) (readOnly, pinned []string) {
	isReadOnly := map[string]bool{}
	add := func(dir string, holdsWork bool) {
		for ; dir != l.HomeAt && disk.Within(l.HomeAt, dir); dir = path.Dir(dir) {
			isReadOnly[dir] = isReadOnly[dir] || holdsWork && path.Dir(dir) == l.HomeAt
		}
	}
	for _, m := range l.Mounts {
		if !wire.InsideMount(path.Dir(m.Path), l.Mounts) {
			add(path.Dir(m.Path), !m.Fixed && !strings.HasPrefix(m.Path, l.HomeAt+"/."))
		}
	}
	for _, name := range l.Folders {
		if !wire.InsideMount(name, l.Mounts) {
			add(name, true)
		}
	}
	for name := range l.Masks {
		if !wire.InsideMount(name, l.Mounts) {
			add(path.Dir(name), true)
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(isReadOnly)) {
		if isReadOnly[dir] {
			readOnly = append(readOnly, dir)
		} else if !slices.ContainsFunc(readOnly, func(top string) bool { return disk.Within(top, dir) }) {
			pinned = append(pinned, dir)
		}
	}
	return readOnly, pinned
}

// writeHome furnishes a new private home.
func (r *root) writeHome(files map[string][]byte) error {
	home, err := os.OpenRoot(kernel.FDPath(r.home))
	if err != nil {
		return err
	}
	defer func() { _ = home.Close() }()
	for name, content := range files {
		err := home.MkdirAll(path.Dir(name), 0o700)
		if err == nil {
			err = writeNew(home, name, content)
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
