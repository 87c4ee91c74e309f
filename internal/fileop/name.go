package fileop

import (
	"cmp"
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

const separator = string(filepath.Separator)

// An errnoError has words of its own for an errno.
type errnoError struct {
	text  string
	errno syscall.Errno
}

func (e errnoError) Error() string { return e.text }
func (e errnoError) Unwrap() error { return e.errno }

// ErrDots refuses a name that is no entry of a folder.
var ErrDots error = errnoError{`"." and ".." cannot be moved or removed; give the folder's own name`, syscall.EINVAL}

// Locate returns where a name leads from the workspace. It decides nothing, so show
// an agent none of it.
func (p *Planner) Locate(name string, follow bool) disk.Place {
	at, _ := p.locate(p.Tree, "", name, follow)
	return at
}

// locate also says why no grant can allow the name, if so.
func (p *Planner) locate(tree disk.Tree, dir, name string, follow bool) (at disk.Place, refusal string) {
	if refusal = malformed(name); refusal != "" {
		return disk.Place{Path: name[:min(len(name), disk.MaxName)], Err: fs.ErrInvalid}, refusal
	}
	if dir = cmp.Or(dir, p.Workspace); dir == "" {
		return disk.Place{Path: name, Err: fs.ErrInvalid}, "there is no guard; make one with tools.NewGuard"
	}
	at = disk.Walker{Tree: tree, Substitute: p.Substitute}.Walk(dir, name, follow)
	if errors.Is(at.Err, disk.ErrOtherShare) {
		return at, at.Err.Error()
	}
	return at, p.reserved(at.Path)
}

func malformed(name string) string {
	switch {
	case name == "":
		return `the name is empty; the workspace is "."`
	case strings.IndexByte(name, 0) >= 0:
		return "the name holds a NUL byte"
	case len(name) > disk.MaxName:
		return fmt.Sprintf("the name is longer than the limit of %d bytes", disk.MaxName)
	}
	return ""
}

func (p *Planner) isPrivate(path string) bool { return p.IsPrivate != nil && p.IsPrivate(path) }

func (p *Planner) reserved(path string) string {
	if p.isPrivate(path) {
		return ""
	}
	return reserved(p.Workspace, path, runtime.GOOS)
}

// reserved says why a path might reach something other than what it spells. The
// workspace's own spelling is the host's choice.
func reserved(workspace, path, goos string) string {
	if disk.Within(workspace, path) {
		path = path[len(workspace):]
	}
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

func endsInSlash(name string) bool { return name != "" && os.IsPathSeparator(name[len(name)-1]) }

// isDots reports whether name ends in "." or "..", and so is no entry of a folder.
func isDots(name string) bool {
	base := filepath.Base(name)
	return base == "." || base == ".."
}

// Nearest returns the deepest thing that exists above path, and the paths between
// the two, from the top down.
func Nearest(tree disk.Tree, path string) (above string, info *disk.Info, absent []string) {
	for above = filepath.Dir(path); ; above = filepath.Dir(above) {
		info, err := tree.Lstat(above)
		if !disk.IsAbsent(err) || above == filepath.Dir(above) {
			return above, info, absent
		}
		absent = append([]string{above}, absent...)
	}
}
