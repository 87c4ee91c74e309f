package disk

import (
	"os"
	"path/filepath"
	"strings"
)

const separator = string(filepath.Separator)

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

// FolderRoot returns a folder as a root of a token's path set.
func FolderRoot(dir string) string { return strings.TrimSuffix(ToToken(dir), "/") + "/" }

// Within reports whether path is dir or lies beneath it. Both must be clean.
func Within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && dir != "" && (rest == "" || os.IsPathSeparator(rest[0]) || endsInSlash(dir))
}

// From returns path, taken from dir if it is relative. It does not clean the
// result, since ".." after a symlink does not undo the symlink.
func From(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	at, rest := start(dir, path)
	return at + separator + rest
}

// start returns the folder where a name begins, and the way from there.
func start(dir, name string) (at, rest string) {
	name = filepath.FromSlash(name)
	volume := filepath.VolumeName(name)
	if volume == "" && !strings.HasPrefix(name, separator) {
		return dir, name
	}
	rest = name[len(volume):]
	if volume == "" {
		volume = filepath.VolumeName(dir)
	}
	return volume + separator, rest
}

func endsInSlash(name string) bool { return name != "" && os.IsPathSeparator(name[len(name)-1]) }
