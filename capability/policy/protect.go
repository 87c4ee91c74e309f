package policy

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/pathglob"
)

// A protection is one default, and the globs along which to look for its links.
type protection struct {
	capability.Exception
	globs []glob
	// implied says that a protection of any depth already covers it, so that only
	// its links matter.
	implied bool
}

// protect adds the default protections, less what unprotect lifts.
func (r *resolver) protect(g *fileGrant, unprotect []string, repo repository) error {
	lifts, err := r.lifts(unprotect)
	if err != nil {
		return err
	}
	for _, p := range r.anywhere("", deniedAnywhere) {
		g.denied = append(g.denied, r.standing(p, lifts)...)
	}
	for _, p := range r.inHome(deniedInHome) {
		standing := r.standing(p, lifts)
		g.denied, g.hidden = append(g.denied, standing...), append(g.hidden, standing...)
	}
	if len(g.write) == 0 {
		return nil
	}
	obeyed, err := r.obeyedByGit(repo)
	if err != nil {
		return err
	}
	above := disk.ToToken(filepath.Dir(r.workspace))
	for _, p := range slices.Concat(r.anywhere("**/.git/", readOnlyInGit), r.anywhere("", readOnlyAnywhere), r.inHome(readOnlyInHome), obeyed) {
		for _, e := range r.standing(p, lifts) {
			if excepts(e, above, true) {
				e = r.sparingWorkspace(e, repo) // such as a worktree under ~/.claude
			}
			g.readOnly = append(g.readOnly, e)
		}
	}
	return nil
}

func (r *resolver) anywhere(prefix string, shields []shield) []protection {
	all := make([]protection, len(shields))
	for i, s := range shields {
		all[i].Exception = capability.Exception{Base: "/", Pattern: prefix + s.pattern, Unless: s.unless, Origin: capability.FromDefaults}
		for _, dir := range slices.Compact([]string{r.workspace, cmp.Or(r.home, r.workspace)}) {
			all[i].globs = append(all[i].globs, glob{disk.ToToken(dir), namesOf(prefix + s.pattern)})
		}
	}
	return all
}

func (r *resolver) inHome(patterns []string) []protection {
	if r.home == "" {
		return nil
	}
	all := make([]protection, len(patterns))
	for i, pattern := range patterns {
		all[i] = r.protectionOf(glob{disk.ToToken(r.home), namesOf(pattern)})
	}
	return all
}

func (r *resolver) protectionOf(g glob) protection {
	return protection{Exception: r.exception(g, capability.FromDefaults), globs: []glob{g}}
}

// standing returns the exceptions that a protection comes to. Links directly
// inside a protected folder count too: hooks and dotfiles are often installed so.
func (r *resolver) standing(p protection, lifts []lift) []capability.Exception {
	own := lifted(p.Exception, lifts)
	var all []capability.Exception
	if !p.implied {
		all = append(all, own)
	}
	for _, g := range p.globs {
		for _, a := range r.aliases(glob{g.dir, append(slices.Clip(g.names), "*")}) {
			a.names = a.names[:max(0, len(a.names)-1)]
			if excepts(own, glob{a.link, a.names}.sample(), a.isDir && len(a.names) == 0) {
				all = append(all, lifted(r.exception(a.glob, capability.FromDefaults), lifts))
			}
		}
	}
	return all
}

// sample returns a path that g matches, if it has no class or "?".
func (g glob) sample() string {
	g = g.settled()
	return path.Join(g.dir, path.Join(g.names...))
}

// A lift is one reading of an entry of unprotect.
type lift struct {
	glob
	anywhere string // the entry, if it is of any depth
}

// lifts reads each entry as a pattern and as a plain path, since a denial names
// a path. It follows no link in the workspace, which could lead to any secret.
func (r *resolver) lifts(unprotect []string) ([]lift, error) {
	var lifts []lift
	for _, entry := range unprotect {
		full, err := r.absolute(entry)
		if err != nil {
			return nil, item{"files.unprotect", entry}.wrap(err)
		}
		dir, rest := r.spelling(filepath.Clean(full))
		lifts = append(lifts, lift{glob: glob{dir, namesOf(pathglob.Escape(rest))}})
		if checkPattern(entry) != nil {
			continue
		}
		if lifts = append(lifts, lift{glob: glob{dir, namesOf(rest)}}); isAnyDepth(entry) {
			lifts[len(lifts)-1].anywhere = cleaned(entry)
		}
	}
	return lifts, nil
}

// spelling splits a path into a real folder, and the rest of it: from the
// workspace on, or else from the first name that is a pattern or the last.
func (r *resolver) spelling(full string) (dir, rest string) {
	names := namesOf(disk.ToToken(full))
	for dir = "/"; len(names) > 1; names = names[1:] {
		at, err := r.view.Resolve(disk.FromToken(path.Join(dir, names[0])))
		if err != nil || !at.IsDir() || disk.Within(r.workspace, disk.FromToken(dir)) {
			break
		}
		dir = disk.ToToken(at.Path)
	}
	return dir, strings.Join(names, "/")
}

// lifted returns e, less the lifts that concern it. The others are left off: the
// kernel can hold a folder read-only at no cost only if nothing in it is lifted.
func lifted(e capability.Exception, lifts []lift) capability.Exception {
	out := e
	for _, l := range lifts {
		if !excepts(e, l.sample(), false) && !l.takesIn(e.Pattern) {
			continue
		}
		if l.anywhere != "" && isAnyDepth(e.Pattern) {
			out.Unless = append(slices.Clip(out.Unless), l.anywhere)
		} else if pattern, ok := l.from(e.Base); ok {
			out.Unless = append(slices.Clip(out.Unless), pattern)
		}
	}
	return out
}

// takesIn reports whether l ends in a pattern for that name, as ".env*" is for ".env".
func (l lift) takesIn(name string) bool {
	if len(l.names) == 0 {
		return false
	}
	ok, _ := path.Match(l.names[len(l.names)-1], name) // a bad pattern takes in nothing
	return ok
}
