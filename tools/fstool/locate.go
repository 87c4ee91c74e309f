package fstool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/writlet/writlet/internal/disk"
)

const maxName = disk.MaxName

const separator = string(filepath.Separator)

// A place is where a name led when it was looked up. The store follows no link,
// so acting on path reaches what is then at path, or nothing.
type place struct {
	path    string
	info    *disk.Info // nil only if err is set
	err     error
	links   []hop  // those followed, in order
	refusal string // why no grant can allow the name, if so
}

// A hop is a link that was followed.
type hop struct {
	link string
	// instead is where the name would have led had this not been a link.
	instead string
}

type following bool

const (
	followLast following = true
	keepLast   following = false
)

// locate follows the links in name as the kernel would, dangling ones too. It
// passes over what is absent or unreadable, so that "denied/../granted" tells
// nothing about "denied".
func (f *Files) locate(name string, last following) place {
	if f.guard == nil {
		return place{path: name, err: fs.ErrInvalid, refusal: "there is no guard; make one with tools.NewGuard"}
	}
	workspace := f.guard.Workspace()
	if refusal := badName(name); refusal != "" {
		return place{path: name[:min(len(name), maxName)], err: fs.ErrInvalid, refusal: refusal}
	}
	at := disk.Walker{Tree: f.store}.Walk(workspace, name, bool(last))
	p := place{path: at.Path, info: at.Info, err: at.Err}
	for _, s := range at.Symlinks {
		p.links = append(p.links, hop{s.Path, filepath.Join(s.Path, s.Rest)})
	}
	if errors.Is(at.Err, disk.ErrOtherShare) {
		p.refusal = at.Err.Error()
	} else {
		p.refusal = badPath(workspace, p.path, runtime.GOOS)
	}
	return p
}

// nearest returns the deepest thing that exists above path, and the paths
// between the two, from the top down.
func (f *Files) nearest(path string) (above string, info *disk.Info, absent []string) {
	for above = filepath.Dir(path); ; above = filepath.Dir(above) {
		info, err := f.store.Lstat(above)
		if !isAbsent(err) || above == filepath.Dir(above) {
			return above, info, absent
		}
		absent = append([]string{above}, absent...)
	}
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func endsInSlash(name string) bool { return name != "" && os.IsPathSeparator(name[len(name)-1]) }

func badName(name string) string {
	switch {
	case name == "":
		return `the name is empty; the workspace is "."`
	case strings.IndexByte(name, 0) >= 0:
		return "the name holds a NUL byte"
	case len(name) > maxName:
		return fmt.Sprintf("the name is longer than the limit of %d bytes", maxName)
	}
	return ""
}

// badPath says why a path might reach something other than what it spells. The
// workspace's own spelling is the host's choice.
func badPath(workspace, path, goos string) string {
	if path == workspace {
		return ""
	}
	path = strings.TrimPrefix(path, workspace+separator)
	for name := range strings.SplitSeq(path[len(filepath.VolumeName(path)):], separator) {
		if disk.IsTemporary(name) {
			return "names of this form are kept for writes that are under way"
		}
		if goos == "windows" && isWindowsAlias(name) {
			return "Windows may take this name for a stream, a device or another file; use the plain, long name"
		}
	}
	return ""
}
