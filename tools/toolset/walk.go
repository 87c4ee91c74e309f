package toolset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/hostpath"
)

// A file is something other than a folder that a search has come to.
type file struct {
	path string // as a token spells it
	mode fs.FileMode
	open func() (fs.File, error)
}

// A search goes through the files in a folder that may be read, are not ignored
// and pass a filter, in order.
type search struct {
	*set
	top    string // as a token spells it, with a last slash
	filter filter
	// each gets the files, and must be done with them when it returns. It reports
	// whether to go on.
	each func(files iter.Seq[file]) bool

	unreadable atomic.Int64
}

func (s *set) newSearch(name filename, pattern string) (*search, error) {
	top := s.locate(name.orWorkspace())
	f, err := newFilter(pattern, top)
	return &search{set: s, top: strings.TrimSuffix(hostpath.ToToken(top.path), "/") + "/", filter: f}, err
}

// starts returns what to search for a name: itself, or if it is a folder that is
// not granted, the grants inside it.
func (s *set) starts(ctx context.Context, name filename) []string {
	top := s.locate(name.orWorkspace())
	granted, err := s.guard.Effects(ctx)
	if err != nil || s.mayRead(ctx, top.path, top.isDir()) {
		return []string{name.orWorkspace()}
	}
	var inside []string
	for _, root := range granted.Read.Roots() {
		if t := s.locate(hostpath.FromToken(root)); isInside(t.path, top.path) && t.info != nil && s.mayRead(ctx, t.path, t.isDir()) {
			inside = append(inside, t.path)
		}
	}
	if inside == nil {
		return []string{name.orWorkspace()}
	}
	return inside
}

func isInside(name, folder string) bool {
	rel, err := filepath.Rel(folder, name)
	return err == nil && filepath.IsLocal(rel)
}

func (s *set) checkSearch(ctx context.Context, name filename) error {
	return s.checkFile(ctx, s.locate(s.starts(ctx, name)[0]), capability.EffectRead)
}

func (s *search) run(ctx context.Context, name filename) error {
	for _, start := range s.starts(ctx, name) {
		if more, err := s.runIn(ctx, start); err != nil || !more {
			return plain(err, nil)
		}
	}
	return nil
}

func (s *search) runIn(ctx context.Context, start string) (more bool, err error) {
	t := s.locate(start)
	folder := hostpath.ToToken(t.path)
	if !t.isDir() {
		return s.runOnFile(ctx, start, folder)
	}
	err = s.scan(ctx, start, func(tree fs.FS) error {
		ignore := s.ignoresAbove(ctx, t.path)
		more = s.each(func(yield func(file) bool) { s.walk(tree, ".", folder, ignore, yield) })
		return nil
	})
	return more, err
}

func (s *search) runOnFile(ctx context.Context, name, full string) (more bool, err error) {
	f, err := s.files.Open(ctx, name)
	if err != nil {
		return false, err
	}
	// A file that was named is searched whatever the filter says.
	if rel, ok := strings.CutPrefix(full, s.top); ok && !s.filter.admits(rel, false) {
		return true, f.Close()
	}
	one := file{path: full, open: func() (fs.File, error) { return unclosed{f}, nil }}
	more = s.each(slices.Values([]file{one}))
	return more, cmp.Or(context.Cause(ctx), f.Close())
}

// unclosed leaves closing to the caller who wants its error.
type unclosed struct{ fs.File }

func (unclosed) Close() error { return nil }

// walk reports whether yield wants more. The folder is dir in tree, and full in a token.
func (s *search) walk(tree fs.FS, dir, full string, ignore *ignoreFile, yield func(file) bool) bool {
	entries, err := fs.ReadDir(tree, dir)
	if err != nil {
		s.unreadable.Add(1)
		return true
	}
	if slices.ContainsFunc(entries, isIgnoreFile) {
		if f, err := tree.Open(path.Join(dir, ".gitignore")); err == nil {
			ignore = ignore.with(full, readIgnoreFile(f))
		}
	}
	for _, e := range entries {
		name, full := path.Join(dir, e.Name()), path.Join(full, e.Name())
		if ignore.ignores(full, e.IsDir()) || !s.filter.admits(strings.TrimPrefix(full, s.top), e.IsDir()) {
			continue
		}
		if e.IsDir() && !s.walk(tree, name, full, ignore, yield) {
			return false
		}
		if !e.IsDir() && !yield(file{full, e.Type(), func() (fs.File, error) { return tree.Open(name) }}) {
			return false
		}
	}
	return true
}

func isIgnoreFile(e fs.DirEntry) bool { return e.Name() == ".gitignore" && e.Type().IsRegular() }

func readIgnoreFile(f io.ReadCloser) []byte {
	content, err := io.ReadAll(io.LimitReader(f, maxIgnoreFile))
	if errors.Join(err, f.Close()) != nil {
		return nil
	}
	return content
}

// ignoresAbove reads the .gitignore files from the workspace down to, but not
// including, folder.
func (s *set) ignoresAbove(ctx context.Context, folder string) *ignoreFile {
	parent := filepath.Dir(folder)
	if parent == folder || !isInside(parent, s.guard.Workspace()) {
		return nil
	}
	return s.ignoresIn(ctx, parent)
}

// ignoresIn adds folder's own.
func (s *set) ignoresIn(ctx context.Context, folder string) *ignoreFile {
	ignore, t := s.ignoresAbove(ctx, folder), s.locateEntry(filepath.Join(folder, ".gitignore"))
	// Looking first keeps a denial that nobody asked for out of the log.
	if t.info == nil || !t.info.Mode().IsRegular() || !s.mayRead(ctx, t.path, false) {
		return ignore
	}
	f, err := s.files.Open(ctx, t.path)
	if err != nil {
		return ignore
	}
	return ignore.with(hostpath.ToToken(folder), readIgnoreFile(f))
}

func (s *search) show(f file) string { return shown(s.relative(hostpath.FromToken(f.path))) }

// footnote owns up to what the system would not let the search read.
func (s *search) footnote() string {
	if n := s.unreadable.Load(); n > 0 {
		return fmt.Sprintf("[%d files or folders could not be read.]\n", n)
	}
	return ""
}

func (s *set) scan(ctx context.Context, folder string, look func(fs.FS) error) error {
	if _, err := s.files.ReadDir(ctx, folder); err != nil {
		return err
	}
	return cmp.Or(look(subtree{s, ctx, folder}), context.Cause(ctx))
}

type subtree struct {
	*set
	ctx    context.Context
	folder string
}

func (t subtree) Open(name string) (fs.File, error) { return t.files.Open(t.ctx, t.folder+"/"+name) }
func (t subtree) ReadDir(name string) ([]fs.DirEntry, error) {
	return t.files.ReadDir(t.ctx, t.folder+"/"+name)
}
