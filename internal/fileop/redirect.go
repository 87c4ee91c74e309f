package fileop

import (
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/pathglob"
)

// refuseRedirect denies putting a symlink where a protected path would pass through
// it. One at ".git" would make "hooks" in its target git's hooks.
func (p *Plan) refuseRedirect(symlinks ...string) {
	symlinks = slices.DeleteFunc(symlinks, p.planner.isPrivate)
	if len(symlinks) == 0 || p.denial() != nil {
		return
	}
	ways, err := p.planner.protectedWays()
	if err != nil {
		p.fail(err)
		return
	}
	for _, symlink := range symlinks {
		folds := pathglob.FoldsOf(disk.ToToken(symlink))
		if slices.ContainsFunc(ways, func(w way) bool { return w.passes(folds[w.fold]) }) {
			p.refuse(write, symlink, "a symlink there would redirect a protected path")
			return
		}
	}
}

func (p *Planner) protectedWays() ([]way, error) {
	p.findWays.Do(func() {
		var writable capability.PathSet
		writable, p.waysErr = p.Writable()
		for _, e := range writable.Exceptions() {
			p.ways = append(p.ways, wayTo(e, 0), wayTo(e, 1))
		}
	})
	return p.ways, p.waysErr
}

// A way is the folders that an exception names on the way to what it protects, in one
// of the [pathglob.Folds]. A leading "**" names none: what follows it is protected
// wherever a symlink might lead.
type way struct {
	fold    int
	base    string // with a last slash
	steps   []step
	unknown bool // the pattern cannot be taken apart, so any folder beneath base might be one
}

// A step is the pattern up to one of its slashes.
type step struct {
	glob pathglob.Glob
	deep bool // it ends in "**"
}

func wayTo(e capability.Exception, fold int) way {
	w := way{fold: fold, base: strings.TrimSuffix(pathglob.FoldsOf(e.Base)[fold], "/") + "/"}
	pattern := strings.TrimPrefix(pathglob.FoldsOf(e.Pattern)[fold], "/")
	for i, r := range pattern {
		if r != '/' || pattern[:i] == "**" {
			continue
		}
		glob, err := pathglob.Compile("/" + pattern[:i])
		if err != nil {
			w.unknown = true
			break
		}
		w.steps = append(w.steps, step{glob, strings.HasSuffix(pattern[:i], "/**")})
	}
	return w
}

// passes takes a path in the way's fold.
func (w way) passes(path string) bool {
	rel, isBeneath := strings.CutPrefix(path, w.base)
	if !isBeneath {
		return strings.HasPrefix(w.base, path+"/")
	}
	return w.unknown || slices.ContainsFunc(w.steps, func(s step) bool {
		depth, _ := s.glob.Match(rel, true)
		return depth > strings.Count(rel, "/") || s.deep && depth > 0
	})
}
