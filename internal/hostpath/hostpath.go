// Package hostpath converts between this machine's paths and those of a token.
package hostpath

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// ToToken spells an absolute path of this machine as a token does: with
// slashes, and on Windows with one before the volume.
func ToToken(path string) string {
	if filepath.VolumeName(path) == "" {
		return path
	}
	return strings.TrimSuffix("/"+strings.Replace(filepath.ToSlash(path), "//", "UNC/", 1), "/")
}

// FromToken undoes ToToken. It drops the trailing slash of a folder.
func FromToken(path string) string {
	if filepath.Separator == '/' {
		return filepath.Clean(path)
	}
	if share, ok := strings.CutPrefix(path, "/UNC/"); ok {
		return filepath.Clean("//" + share)
	}
	return filepath.Clean(strings.TrimPrefix(path, "/") + "/")
}

// maxLinks is Linux's limit on the links followed in one path.
const maxLinks = 40

// Real returns where path, taken from the folder base if it is relative, leads
// now: it follows links, dangling ones too, and takes ".." after the link before
// it, as the kernel does. The end of the path need not exist; info is nil then.
//
// The answer can be stale by the time it is used. Code that goes on to open the
// file must not follow links again.
func Real(base, path string) (resolved string, info fs.FileInfo, err error) {
	return Trace(base, path, func(string) {})
}

// Trace is [Real], and calls crossed with the real path of each link on the way.
func Trace(base, path string, crossed func(link string)) (resolved string, info fs.FileInfo, err error) {
	if strings.IndexByte(path, 0) >= 0 {
		return "", nil, &fs.PathError{Op: "resolve", Path: path, Err: syscall.EINVAL}
	}
	at, pending := base, []string(nil)
	push := func(p string) {
		volume := filepath.VolumeName(p)
		if p = p[len(volume):]; volume != "" || p != "" && os.IsPathSeparator(p[0]) {
			if volume == "" {
				volume = filepath.VolumeName(at)
			}
			at = volume + string(filepath.Separator)
		}
		pending = append(strings.Split(filepath.ToSlash(p), "/"), pending...)
	}
	push(path)
	if !filepath.IsAbs(path) {
		push(base)
	}
	for links := 0; len(pending) > 0; {
		next := filepath.Join(at, pending[0])
		pending = pending[1:]
		target, isLink, err := readLink(next)
		switch {
		case err != nil:
			return "", nil, err
		case !isLink:
			at = next
		case links == maxLinks:
			return "", nil, &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
		default:
			links++
			crossed(next)
			push(target)
		}
	}
	info, _ = os.Lstat(at)
	return at, info, nil
}

// Entry is [Real] for deleting or moving: it does not follow a link at the end
// of path, since the link itself is what would go.
func Entry(base, path string) (resolved string, info fs.FileInfo, err error) {
	dir, name := filepath.Split(path)
	if name == "" || name == "." || name == ".." || strings.IndexByte(name, 0) >= 0 {
		return Real(base, path)
	}
	if dir, _, err = Real(base, dir); err != nil {
		return "", nil, err
	}
	resolved = filepath.Join(dir, name)
	info, _ = os.Lstat(resolved)
	return resolved, info, nil
}

func readLink(path string) (target string, isLink bool, err error) {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return "", false, nil
	case err != nil:
		return "", false, err
	case info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) == 0: // a Windows junction is irregular
		return "", false, nil
	}
	target, err = os.Readlink(path)
	return target, err == nil, err
}
