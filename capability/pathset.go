package capability

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/writlet/writlet/internal/pathglob"
)

// A PathSet is roots less exceptions. The zero PathSet is empty.
//
// Paths are absolute, clean, slash-separated and at most 4096 bytes; on Windows,
// "/C:/x". A root that ends in a slash is a folder with all beneath it, and any
// other root is that one path. A PathSet compares text: it knows nothing of
// symlinks, so ask it about the path of the object that is really opened.
type PathSet struct {
	roots      []string // in order, with none beneath another
	exceptions []*exception
}

// NewPathSet returns the set of what is under roots and under no exception.
func NewPathSet(roots []string, exceptions ...Exception) (PathSet, error) {
	return compilePathSet(roots, exceptions, nil)
}

func compilePathSet(roots []string, exceptions []Exception, ready []*exception) (PathSet, error) {
	for _, root := range roots {
		p, _ := splitRoot(root)
		if !isCleanPath(p) || !utf8.ValidString(p) || root == "//" {
			return PathSet{}, fmt.Errorf(
				"a root must be a clean absolute path of at most %d bytes of UTF-8, not %.120q", maxPath, root)
		}
	}
	compiled := make([]*exception, len(exceptions))
	for i, e := range exceptions {
		var err error
		if compiled[i], err = compileException(e); err != nil {
			return PathSet{}, err
		}
	}
	return newPathSet(roots, append(compiled, ready...)), nil
}

// newPathSet leaves out the roots and exceptions that make no difference.
func newPathSet(roots []string, exceptions []*exception) PathSet {
	var s PathSet
	sorted := newValueSet(roots)
	for _, root := range sorted {
		if p, _ := splitRoot(root); !s.inFolderRoot(p) && !sorted.has(root+"/") {
			s.roots = append(s.roots, root)
		}
	}
	for _, e := range touching(exceptions, s.roots) {
		if !slices.ContainsFunc(s.exceptions, e.keptBy) {
			s.exceptions = slices.DeleteFunc(s.exceptions, func(o *exception) bool { return o.keptBy(e) })
			s.exceptions = append(s.exceptions, e)
		}
	}
	return s
}

// Roots returns the roots in order. None lies beneath another.
func (s PathSet) Roots() []string { return slices.Clone(s.roots) }

// Exceptions returns the exceptions that could match under the roots.
func (s PathSet) Exceptions() []Exception { return mapped(s.exceptions, (*exception).exported) }

// Contains reports whether the set holds path. Pass isDir only for a path known
// to be a folder: it lifts exceptions that are meant for files alone. No exception yields.
func (s PathSet) Contains(path string, isDir bool) bool { return s.containsGiven(path, isDir, 0) }

func (s PathSet) containsGiven(path string, isDir bool, facts Facts) bool {
	return isCleanPath(path) && s.inRoots(path) && s.exceptionGiven(path, isDir, facts) == nil
}

// Coverage is how much of a folder a [PathSet] holds.
type Coverage int

// Only None and Whole are promises. Partial means that each entry has to be
// asked about.
const (
	None Coverage = iota
	Partial
	Whole
)

// Covers reports how much of the folder dir, and all beneath it, the set holds.
func (s PathSet) Covers(dir string) Coverage {
	if !isCleanPath(dir) {
		return None
	}
	if !s.inFolderRoot(dir) {
		if s.inRoots(dir) || s.hasRootBeneath(dir) {
			return Partial
		}
		return None
	}
	coverage := Whole
	folded := pathglob.FoldsOf(dir)
	for _, e := range s.exceptions {
		if o := e.judge(dir, folded, true); o.changes {
			coverage = Partial
		} else if o.excepted {
			return None
		}
	}
	return coverage
}

// Intersect returns exactly the paths that both sets hold.
func (s PathSet) Intersect(o PathSet) PathSet {
	roots := slices.Concat(filter(s.roots, o.coversRoot), filter(o.roots, s.coversRoot))
	return newPathSet(roots, slices.Concat(s.exceptions, o.exceptions))
}

func (s PathSet) subsumes(child PathSet) bool {
	return every(child.roots, s.coversRoot) && s.droppedBy(child) == nil
}

// droppedBy returns an exception of s that child needs and does not keep.
func (s PathSet) droppedBy(child PathSet) *exception {
	absent := filter(s.exceptions, func(e *exception) bool { return !slices.ContainsFunc(child.exceptions, e.keptBy) })
	if needed := touching(absent, child.roots); len(needed) > 0 {
		return needed[0]
	}
	return nil
}

// exceptionFor returns the first exception that takes path out, or nil.
func (s PathSet) exceptionFor(path string, isDir bool) *exception {
	return s.exceptionGiven(path, isDir, 0)
}

// exceptionGiven is exceptionFor, less the exceptions that yield to facts.
func (s PathSet) exceptionGiven(path string, isDir bool, facts Facts) *exception {
	// Folding is most of the work, and most paths never get past the prefilter.
	prefilter := pathglob.PrefilterOf(path)
	first := slices.IndexFunc(s.exceptions, func(e *exception) bool { return e.mayMatch(prefilter) })
	if first < 0 {
		return nil
	}
	folded := pathglob.FoldsOf(path)
	for _, e := range s.exceptions[first:] {
		if e.Yields&facts == 0 && e.mayMatch(prefilter) && e.judge(path, folded, isDir).excepted {
			return e
		}
	}
	return nil
}

func (s PathSet) coversRoot(root string) bool {
	p, isDir := splitRoot(root)
	return s.inFolderRoot(p) || !isDir && s.inRoots(p)
}

func (s PathSet) inRoots(p string) bool {
	return s.inFolderRoot(p) || valueSet(s.roots).has(p)
}

// inFolderRoot need try only the last root that sorts no later than p + "/":
// one between that and a folder that holds p would lie beneath the folder.
func (s PathSet) inFolderRoot(p string) bool {
	i, found := slices.BinarySearchFunc(s.roots, strings.TrimSuffix(p, "/"), func(root, p string) int {
		if rest, ok := strings.CutPrefix(root, p); ok {
			return strings.Compare(rest, "/")
		}
		return strings.Compare(root, p)
	})
	return found || i > 0 && strings.HasSuffix(s.roots[i-1], "/") && strings.HasPrefix(p, s.roots[i-1])
}

func (s PathSet) hasRootBeneath(dir string) bool {
	prefix := strings.TrimSuffix(dir, "/") + "/"
	i, _ := slices.BinarySearch(s.roots, prefix)
	return i < len(s.roots) && strings.HasPrefix(s.roots[i], prefix)
}

func splitRoot(root string) (p string, isDir bool) {
	if root == "/" {
		return root, true
	}
	return strings.CutSuffix(root, "/")
}

func joinRoot(p string, isDir bool) string {
	if isDir && p != "/" {
		return p + "/"
	}
	return p
}

// maxPath is Linux's limit. It bounds the work of matching exceptions.
const maxPath = 4096

// isCleanPath reports whether p is absolute and as [path.Clean] would leave it.
func isCleanPath(p string) bool {
	if len(p) > maxPath || !path.IsAbs(p) || strings.Contains(p, "\x00") {
		return false
	}
	// Every link asks this. Cleaning each time makes a decision on 8 links 40% slower, and slower than cedar-go's.
	mayBeUnclean := strings.HasSuffix(p, "/") || strings.Contains(p, "//") || strings.Contains(p, "/.")
	return !mayBeUnclean || path.Clean(p) == p
}

// relative returns p as seen from base, if it is base or lies beneath it.
func relative(base, p string) (string, bool) {
	if p == base {
		return "", true
	}
	rest, ok := strings.CutPrefix(p, strings.TrimSuffix(base, "/"))
	if !ok {
		return "", false
	}
	return strings.CutPrefix(rest, "/")
}
