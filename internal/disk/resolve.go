package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Resolve returns where a path leads on the host, from the current folder if it is
// relative. Its end need not exist, but it is an error if the way cannot be looked at.
func Resolve(path string) (Place, error) { return resolve(Host{}, path, true) }

// ResolveEntry is [Resolve] for deleting or moving: it does not follow a symlink at
// the end of path, since the symlink itself is what would go.
func ResolveEntry(path string) (Place, error) { return resolve(Host{}, path, false) }

func resolve(tree Tree, path string, follow bool) (Place, error) {
	if !filepath.IsAbs(path) {
		current, err := os.Getwd()
		if err != nil {
			return Place{}, err
		}
		path = From(current, path)
	}
	p := Walker{Tree: tree}.Walk("", path, follow)
	if len(path) > MaxName {
		path = path[:80] + "..."
	}
	for _, err := range []error{p.Skipped, p.Err} {
		if err != nil && !IsAbsent(err) {
			return Place{}, &fs.PathError{Op: "resolve", Path: path, Err: err}
		}
	}
	return p, nil
}

// A View remembers where paths led. The zero View is ready. It is for one short
// job in one goroutine.
type View struct {
	places map[string]Place
	tree   knownFolders
}

// knownFolders is the host, with each folder looked at once: most walks pass through the same few.
type knownFolders struct {
	Host
	infos map[string]*Info
}

func (k knownFolders) Lstat(path string) (*Info, error) {
	if info := k.infos[path]; info != nil {
		return info, nil
	}
	info, err := k.Host.Lstat(path)
	if err == nil && info.IsDir() {
		k.infos[path] = info
	}
	return info, err
}

// Resolve is like the function [Resolve], for an absolute path.
func (v *View) Resolve(path string) (Place, error) {
	if !filepath.IsAbs(path) {
		return Place{}, &fs.PathError{Op: "resolve", Path: path, Err: syscall.EINVAL}
	}
	if p, ok := v.places[path]; ok {
		return p, nil
	}
	if v.places == nil {
		v.places, v.tree.infos = map[string]Place{}, map[string]*Info{}
	}
	p, err := resolve(v.tree, path, true)
	if err != nil {
		return p, err
	}
	v.places[path] = p
	return p, nil
}

// maxSettings is far beyond any settings file or bundle of certificates.
const maxSettings = 4 << 20

// ReadFile reads the regular file, of modest size, that a path leads to. It is for
// settings that an attacker may have put in place, and does not wait on a FIFO.
func ReadFile(path string) (string, error) {
	p, err := Resolve(path)
	if err != nil {
		return "", err
	}
	file, err := openPlace(p)
	if err != nil {
		return "", &fs.PathError{Op: "read", Path: path, Err: err}
	}
	data, err := io.ReadAll(io.LimitReader(file, maxSettings+1))
	if len(data) > maxSettings {
		data, err = nil, fmt.Errorf("%q is larger than the limit of %d MiB", path, maxSettings>>20)
	}
	return string(data), errors.Join(err, file.Close())
}

func openPlace(p Place) (File, error) {
	for _, err := range []error{p.Skipped, p.Err} {
		if err != nil {
			return nil, err
		}
	}
	if err := p.Info.Regular(); err != nil { // merely opening a device or FIFO can act on it
		return nil, err
	}
	file, _, err := Host{}.Open(p.Path)
	return file, err
}
