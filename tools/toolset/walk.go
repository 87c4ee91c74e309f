package toolset

import (
	"context"
	"io/fs"
	"iter"
	"path/filepath"
	"strings"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/tools/fstool"
)

// A search goes through the files in a folder that may be read, are not ignored
// and pass a filter, in order.
type search struct {
	*set
	workspace string
	top       string // as a token spells it, with a last slash
	filter    filter
	// each gets the files, and must be done with them when it returns. It reports
	// whether to go on.
	each func(files iter.Seq[fstool.Entry]) bool

	unreadable, ignored, symlinks, notText skipped
}

func (s *set) newSearch(ctx context.Context, name filename, pattern string) (*search, error) {
	top := s.locate(ctx, name.orWorkspace())
	f, err := newFilter(s.fromTop(ctx, pattern, name))
	folder := strings.TrimSuffix(disk.ToToken(top.Path), "/") + "/"
	return &search{set: s, workspace: s.guard.WorkspaceOf(ctx), top: folder, filter: f}, err
}

// fromTop anchors a pattern that begins with the folder searched, in any spelling.
func (s *set) fromTop(ctx context.Context, pattern string, name filename) string {
	top := s.locate(ctx, name.orWorkspace())
	written := filepath.Clean(disk.From(s.guard.WorkspaceOf(ctx), name.orWorkspace()))
	for _, prefix := range []string{".", filepath.ToSlash(written)} {
		if rest, ok := strings.CutPrefix(pattern, prefix+"/"); ok {
			return "/" + rest
		}
	}
	if !filepath.IsAbs(pattern) || len(pattern) > maxPattern {
		return pattern
	}
	for i := 1; i < len(pattern) && !strings.ContainsRune("*?[{", rune(pattern[i])); i++ {
		if pattern[i] == '/' && s.locate(ctx, pattern[:i]).Path == top.Path {
			return pattern[i:]
		}
	}
	return pattern
}

// starts returns what to search for a name: itself, or if it is a folder that is
// not granted, the grants inside it.
func (s *set) starts(ctx context.Context, name filename) []string {
	top := s.locate(ctx, name.orWorkspace())
	granted, err := s.guard.Effects(ctx)
	if err != nil || s.mayRead(ctx, top) {
		return []string{name.orWorkspace()}
	}
	var inside []string
	for _, root := range granted.Read.Roots() {
		t := s.locate(ctx, disk.FromToken(root))
		if disk.Within(top.Path, t.Path) && t.Info != nil && s.mayRead(ctx, t) {
			inside = append(inside, t.Path)
		}
	}
	if inside == nil {
		return []string{name.orWorkspace()}
	}
	return inside
}

func (s *set) checkSearch(ctx context.Context, name filename) error {
	return s.checkFile(ctx, fileop.Read, filename(s.starts(ctx, name)[0]))
}

func (s *search) run(ctx context.Context, name filename) error {
	more := true
	for _, start := range s.starts(ctx, name) {
		err := s.files.Scan(ctx, start, func(top fstool.Entry) error {
			if !top.Type().IsDir() && !top.Type().IsRegular() {
				return fstool.ErrNotRegular
			}
			more = s.each(func(yield func(fstool.Entry) bool) {
				rel, isBeneath := strings.CutPrefix(disk.ToToken(top.Path()), s.top)
				if top.Type().IsDir() {
					s.walk(top, s.ignoresAbove(ctx, top.Path()), yield)
				} else if !isBeneath || s.filter.admits(rel, false) { // a file that was named needs no match
					yield(top)
				}
			})
			return nil
		})
		if err != nil || !more {
			return plain(err, nil)
		}
	}
	return nil
}

// walk reports whether yield wants more.
func (s *search) walk(folder fstool.Entry, ignore *ignoreFile, yield func(fstool.Entry) bool) bool {
	entries, err := folder.List()
	if err != nil {
		s.unreadable.add(s.show(folder))
	}
	ignore = ignoresAmong(entries, folder.Path(), ignore)
	for _, e := range entries {
		path, isDir := disk.ToToken(e.Path()), e.Type().IsDir()
		rel := strings.TrimPrefix(path, s.top)
		admitted := s.filter.admits(rel, isDir)
		mayLeadOn := e.Type() == fs.ModeSymlink && s.filter.admits(rel, true)
		switch {
		case !admitted && !mayLeadOn:
			continue
		case ignore.ignores(path, isDir):
			s.ignored.add(s.show(e))
			continue
		case e.Type() == fs.ModeSymlink:
			s.symlinks.add(s.show(e))
		}
		if isDir && !s.walk(e, ignore, yield) || !isDir && admitted && !yield(e) {
			return false
		}
	}
	return true
}

func (s *search) show(e fstool.Entry) string {
	return entryName(relativeTo(s.workspace, e.Path()), e.Type().IsDir())
}
