package policy

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/git"
	"github.com/writlet/writlet/internal/resolve"
	"github.com/writlet/writlet/internal/spelling"
)

// maxSearched bounds the entries looked at for all of a policy's patterns, so
// that a grant of a whole disk does not take minutes.
const maxSearched = 500_000

// A project is the workspace, as the authoring tools look through it.
type project struct{ *resolve.Resolver }

// A search looks for files that exceptions match.
type search struct {
	*resolve.Resolver
	left int
}

// finds reports whether an exception matches anything that exists under the
// roots. It says yes if it cannot tell.
func (s *search) finds(roots []string, exceptions []capability.Exception) bool {
	rest := setOf([]string{"/"}, exceptions...)
	return slices.ContainsFunc(roots, func(root string) bool {
		p, isFolder := splitRoot(root)
		return s.visit(rest, p, isFolder)
	})
}

func (s *search) visit(rest capability.PathSet, p string, isFolder bool) bool {
	s.left--
	if s.left < 0 || !rest.Contains(p, isFolder) {
		return true
	}
	if !isFolder || rest.Covers(p) == capability.Whole {
		return false
	}
	entries, err := s.List(p)
	return os.IsPermission(err) || slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return s.visit(rest, path.Join(p, e.Name()), e.IsDir())
	})
}

// nearMiss returns a path that exists and is spelt almost as p is, or "".
func (r project) nearMiss(p string) string {
	dir := path.Dir(p)
	name := path.Base(p)
	rest := ""
	entries, err := r.List(dir)
	for ; err != nil && dir != "/"; entries, err = r.List(dir) {
		dir, name, rest = path.Dir(dir), path.Base(dir), path.Join(name, rest)
	}
	for _, e := range entries {
		// Names that differ in a digit, as v1 and v2 do, are seldom typos.
		if !isTypo(name, e.Name()) || strings.ContainsAny(name, "0123456789") && !strings.EqualFold(name, e.Name()) {
			continue
		}
		meant := path.Join(dir, e.Name(), rest)
		if _, err := os.Lstat(disk.FromToken(meant)); err == nil {
			return r.relative([]string{meant})[0]
		}
	}
	return ""
}

// isTypo allows one edit or swap, and two edits in a long name.
func isTypo(written, meant string) bool {
	const short, long = 3, 8
	_, distance := spelling.Nearest(written, []string{strings.ToLower(meant)})
	swapped := slices.Equal(slices.Sorted(slices.Values([]byte(written))), slices.Sorted(slices.Values([]byte(meant))))
	switch distance {
	case 0:
		return written != meant
	case 1:
		return written != meant && len(meant) > short
	}
	return written != meant && distance == 2 && (swapped || len(written) >= long)
}

// relative spells a token's paths from the workspace, where they lie in it.
func (r project) relative(paths []string) []string {
	out := slices.Clone(paths)
	for i, p := range paths {
		if rel, ok := resolve.Beneath(disk.ToToken(r.Workspace), p); ok && rel != "" {
			out[i] = rel
		}
	}
	return out
}

// tracked returns the files that git tracks, in order and in a token's form.
func (r project) tracked() ([]string, error) {
	if r.Repo.Own == "" {
		return nil, nil
	}
	index, err := git.ReadIndex(r.Repo.Own)
	var names []string
	for _, e := range index.Entries {
		names = append(names, path.Join(disk.ToToken(r.Repo.Top), e.Name))
	}
	return distinct(names), err
}

// Folders of other people's files, whose keys are for tests.
var foreignFolders = []string{".git", "node_modules", "vendor", "site-packages", "testdata", "target"}

// privateKeys returns the key files near the top of the workspace, but for those
// that git tracks: hiding such a file hides nothing.
func (r project) privateKeys(tracked []string) []string {
	const deepest, mostFolders = 3, 2000
	var keys []string
	top := disk.ToToken(r.Workspace)
	for dirs, i := []string{top}, 0; i < min(len(dirs), mostFolders); i++ {
		entries, _ := r.List(dirs[i]) // what cannot be listed cannot be read
		for _, e := range entries {
			p := path.Join(dirs[i], e.Name())
			if e.IsDir() && strings.Count(p[len(top):], "/") <= deepest && !slices.Contains(foreignFolders, e.Name()) {
				dirs = append(dirs, p)
				continue
			}
			_, isTracked := slices.BinarySearch(tracked, p)
			if !isTracked && e.Type().IsRegular() && isPrivateKey(disk.FromToken(p)) {
				keys = append(keys, p)
			}
		}
	}
	return keys
}

func isPrivateKey(file string) bool {
	name := filepath.Base(file)
	if ext := filepath.Ext(name); ext != ".pem" && ext != ".key" && (ext != "" || !strings.HasPrefix(name, "id_")) {
		return false
	}
	text, _ := disk.ReadFile(file)
	return strings.Contains(text, "PRIVATE KEY-----")
}
