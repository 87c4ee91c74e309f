package toolset

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/pathglob"
)

// maxChoices bounds what the braces in a pattern expand to.
const maxChoices = 64

// A filter matches paths from the top of a search. The nil filter matches all.
type filter []pathglob.Glob

// newFilter compiles a glob. A first slash stands for the folder searched.
func newFilter(pattern string) (filter, error) {
	if pattern == "" {
		return nil, nil
	}
	choices := expand(pattern)
	if len(choices) > maxChoices {
		return nil, fmt.Errorf("the pattern's braces give more than %d choices", maxChoices)
	}
	var f filter
	for _, choice := range choices {
		if strings.HasSuffix(choice, "/") {
			choice += "**"
		}
		if strings.HasSuffix(choice, "/**") {
			choice += "/*"
		}
		glob, err := pathglob.Compile(choice)
		if err != nil {
			return nil, err
		}
		f = append(f, glob)
	}
	return f, nil
}

// expand spells out "{a,b}", and stops once it is past maxChoices.
func expand(pattern string) []string {
	var done []string
	for pending := []string{pattern}; len(pending) > 0; {
		p := pending[0]
		pending = pending[1:]
		before, after, closed := strings.Cut(p, "}")
		open := strings.LastIndexByte(before, '{')
		if !closed || open < 0 || strings.HasSuffix(before, `\`) || len(p) > 4096 {
			done = append(done, p)
			continue
		}
		for choice := range strings.SplitSeq(before[open+1:], ",") {
			pending = append(pending, before[:open]+choice+after)
		}
		if len(done)+len(pending) > maxChoices {
			return append(done, pending...)
		}
	}
	return done
}

// admits reports whether a file matches, or whether something in a folder might.
func (f filter) admits(rel string, isDir bool) bool {
	return f == nil || slices.ContainsFunc(f, func(g pathglob.Glob) bool {
		depth, beneath := g.Match(rel, isDir)
		return isDir && beneath || !isDir && depth > strings.Count(rel, "/")
	})
}

// An ignoreFile is the rules of one .gitignore, and through above, of those in
// the folders over it. The nil ignoreFile ignores nothing.
type ignoreFile struct {
	above  *ignoreFile
	folder string // as a token spells it, with a last slash
	rules  []ignoreRule
}

type ignoreRule struct {
	glob              pathglob.Glob
	negated, nameOnly bool
}

// maxIgnoreFile bounds the work that a file in the workspace can cause.
const maxIgnoreFile = 64 << 10

// with adds a folder's .gitignore. As git does, it passes over a faulty line.
func (above *ignoreFile) with(folder string, content []byte) *ignoreFile {
	f := &ignoreFile{above: above, folder: strings.TrimSuffix(folder, "/") + "/"}
	for line := range strings.Lines(strings.TrimPrefix(string(content), bom)) {
		line = strings.TrimRight(line, "\r\n")
		if trimmed := strings.TrimRight(line, " "); strings.HasSuffix(trimmed, `\`) && trimmed != line {
			line = trimmed + " "
		} else {
			line = trimmed
		}
		if line == "" || line[0] == '#' {
			continue
		}
		pattern, negated := strings.CutPrefix(line, "!")
		nameOnly := !strings.Contains(strings.TrimSuffix(pattern, "/"), "/")
		if strings.HasSuffix(pattern, "/**") {
			pattern += "/*"
		}
		if glob, err := pathglob.Compile(pattern); err == nil {
			f.rules = append(f.rules, ignoreRule{glob, negated, nameOnly})
		}
	}
	return f
}

// ignores judges one entry, and not the folders on the way to it.
func (above *ignoreFile) ignores(name string, isDir bool) bool {
	base := path.Base(name)
	for f := above; f != nil; f = f.above {
		for _, rule := range slices.Backward(f.rules) {
			rel := base
			if !rule.nameOnly {
				rel = strings.TrimPrefix(name, f.folder)
			}
			if depth, _ := rule.glob.Match(rel, isDir); depth > strings.Count(rel, "/") {
				return !rule.negated
			}
		}
	}
	return base == ".git"
}
