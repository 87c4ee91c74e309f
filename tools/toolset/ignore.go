package toolset

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/tools/fstool"
)

// An ignoreFile is the rules of one of git's ignore files, and through above, of those
// that it overrides. The nil ignoreFile ignores only ".git".
type ignoreFile struct {
	above  *ignoreFile
	folder string // as a token spells it, with a last slash
	rules  []ignoreRule
}

type ignoreRule struct {
	pattern                    wildPath
	negated, nameOnly, dirOnly bool
}

// maxIgnoreFile bounds the work that a file in the workspace can cause.
const maxIgnoreFile = 64 << 10

// with adds rules for a folder. As git does, it passes over a faulty line.
func (above *ignoreFile) with(folder string, content []byte) *ignoreFile {
	if len(content) == 0 {
		return above
	}
	f := &ignoreFile{above: above, folder: strings.TrimSuffix(disk.ToToken(folder), "/") + "/"}
	for line := range strings.SplitSeq(strings.TrimPrefix(string(content), bom), "\n") {
		line = withoutLastSpaces(strings.TrimSuffix(line, "\r"))
		if line == "" || line[0] == '#' {
			continue
		}
		var rule ignoreRule
		var ok bool
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.dirOnly = strings.CutSuffix(line, "/")
		rule.nameOnly = !strings.Contains(line, "/")
		if rule.pattern, ok = parseWild(strings.TrimPrefix(line, "/")); ok {
			f.rules = append(f.rules, rule)
		}
	}
	return f
}

// withoutLastSpaces keeps one that is escaped.
func withoutLastSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	return line[:min(len(trimmed)+backslashes%2, len(line))]
}

// ignores judges one entry, and not the folders on the way to it.
func (above *ignoreFile) ignores(name string, isDir bool) bool {
	base := []string{path.Base(name)}
	if base[0] == ".git" {
		return true
	}
	for f := above; f != nil; f = f.above {
		rel := strings.Split(strings.TrimPrefix(name, f.folder), "/")
		for _, rule := range slices.Backward(f.rules) {
			names := rel
			if rule.nameOnly {
				names = base
			}
			if (isDir || !rule.dirOnly) && rule.pattern.matches(names) {
				return !rule.negated
			}
		}
	}
	return false
}

// entering returns the rules that hold in a folder, given those that hold for it. A repository
// starts afresh. read returns a file in the folder by the names that lead to it, or nil.
func (above *ignoreFile) entering(folder string, isRepository bool, read func(...string) []byte) *ignoreFile {
	if isRepository {
		above = (*ignoreFile)(nil).with(folder, read(".git", "info", "exclude"))
	}
	return above.with(folder, read(".gitignore"))
}

// readIgnoreFile returns whole lines, and none of a file that cannot be read.
func readIgnoreFile(f io.ReadCloser, err error) []byte {
	if err != nil {
		return nil
	}
	content, err := io.ReadAll(io.LimitReader(f, maxIgnoreFile))
	if errors.Join(err, f.Close()) != nil {
		return nil
	}
	if len(content) == maxIgnoreFile {
		return content[:bytes.LastIndexByte(content, '\n')+1]
	}
	return content
}

// ignoresAmong is ignoresIn for a folder that a search has listed.
func ignoresAmong(entries []fstool.Entry, folder string, above *ignoreFile) *ignoreFile {
	find := func(entries []fstool.Entry, name string) (found fstool.Entry) {
		i := slices.IndexFunc(entries, func(e fstool.Entry) bool { return filepath.Base(e.Path()) == name })
		if i >= 0 {
			found = entries[i]
		}
		return found // the zero Entry can be neither listed nor opened
	}
	return above.entering(folder, find(entries, ".git").Path() != "", func(names ...string) []byte {
		e := find(entries, names[0])
		for _, name := range names[1:] {
			inside, _ := e.List()
			e = find(inside, name)
		}
		return readIgnoreFile(e.Open())
	})
}

// ignoresAbove reads the ignore files from the workspace down to, but not including, folder.
func (s *set) ignoresAbove(ctx context.Context, folder string) *ignoreFile {
	parent := filepath.Dir(folder)
	if parent == folder || !disk.Within(s.guard.WorkspaceOf(ctx), parent) {
		return nil
	}
	return s.ignoresIn(ctx, parent)
}

// ignoresIn adds folder's own.
func (s *set) ignoresIn(ctx context.Context, folder string) *ignoreFile {
	git := s.locateEntry(ctx, filepath.Join(folder, ".git"))
	isRepository := git.Info != nil && s.mayRead(ctx, git)
	return s.ignoresAbove(ctx, folder).entering(folder, isRepository, func(names ...string) []byte {
		t := s.locateEntry(ctx, filepath.Join(folder, filepath.Join(names...)))
		// Looking first keeps a denial that nobody asked for out of the log.
		if !t.IsFile() || !s.mayRead(ctx, t) {
			return nil
		}
		return readIgnoreFile(s.files.Open(ctx, t.Path))
	})
}
