package resolve

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/defaults"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/pathglob"
)

// A protection is one default, and the globs along which to look for its symlinks.
type protection struct {
	capability.Exception
	globs []glob
	// implied says that a protection of any depth already covers it, so that only
	// its symlinks matter.
	implied bool
}

// Protections returns the default protections, less what unprotect lifts.
func (r *Resolver) Protections(unprotect []string, writes bool) (denied, readOnly []capability.Exception, err error) {
	var g fileGrant
	if writes {
		g.write = []string{"/"}
	}
	err = r.protect(&g, unprotect)
	return g.denied, g.readOnly, err
}

// protect adds the default protections, less what unprotect lifts.
func (r *Resolver) protect(g *fileGrant, unprotect []string) error {
	lifts, err := r.lifts(unprotect)
	if err != nil {
		return err
	}
	for _, p := range r.anywhere("", defaults.DeniedAnywhere) {
		g.denied = append(g.denied, r.exceptionsFor(p, lifts)...)
	}
	for _, p := range r.inHome(defaults.DeniedInHome) {
		exceptions := r.exceptionsFor(p, lifts)
		g.denied = append(g.denied, exceptions...)
		g.hidden = append(g.hidden, exceptions...)
	}
	if len(g.write) == 0 {
		return nil
	}
	obeyed, err := r.obeyedByGit()
	if err != nil {
		return err
	}
	readOnly := slices.Concat(
		r.anywhere(defaults.InGit, defaults.ReadOnlyInGit), r.anywhere("", defaults.ReadOnlyAnywhere),
		r.inHome(defaults.ReadOnlyInHome), obeyed)
	above := disk.ToToken(filepath.Dir(r.Workspace))
	for _, p := range readOnly {
		for _, e := range r.exceptionsFor(p, lifts) {
			if excepts(e, above, true) {
				e = r.liftedFromWorkspace(e) // such as a worktree under ~/.claude
			}
			g.readOnly = append(g.readOnly, e)
		}
	}
	return nil
}

func (r *Resolver) anywhere(prefix string, rules []defaults.Rule) []protection {
	all := make([]protection, len(rules))
	for i, s := range rules {
		all[i].Exception = capability.Exception{
			Base: "/", Pattern: prefix + s.Pattern, Unless: s.Unless, Yields: capability.Facts(s.Yields),
			Origin: capability.FromDefaults,
		}
		if slices.Contains(Split(disk.ToToken(r.Workspace)), "node_modules") { // there all would be lifted
			isForPackages := func(pattern string) bool { return strings.HasPrefix(pattern, defaults.Packages) }
			all[i].Unless = slices.DeleteFunc(slices.Clone(s.Unless), isForPackages)
		}
		for _, dir := range slices.Compact([]string{r.Workspace, cmp.Or(r.Home, r.Workspace)}) {
			all[i].globs = append(all[i].globs, glob{disk.ToToken(dir), Split(prefix + s.Pattern)})
		}
	}
	return all
}

func (r *Resolver) inHome(patterns []string) []protection {
	if r.Home == "" {
		return nil
	}
	all := make([]protection, len(patterns))
	for i, pattern := range patterns {
		all[i] = r.protectionOf(glob{disk.ToToken(r.Home), Split(pattern)})
	}
	return all
}

func (r *Resolver) protectionOf(g glob) protection {
	return protection{Exception: r.exception(g, capability.FromDefaults), globs: []glob{g}}
}

// exceptionsFor returns the exceptions that a protection comes to. Symlinks directly
// inside a protected folder count too: hooks and dotfiles are often installed so.
func (r *Resolver) exceptionsFor(p protection, lifts []lift) []capability.Exception {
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
	g = g.anchored()
	return path.Join(g.dir, path.Join(g.names...))
}

// A lift is one reading of an entry of unprotect.
type lift struct {
	glob
	anywhere string // the entry, if it is of any depth
}

// lifts reads each entry as a pattern and as a plain path, since a denial names
// a path. It follows no symlink in the workspace, which could lead to any secret.
func (r *Resolver) lifts(unprotect []string) ([]lift, error) {
	var lifts []lift
	for _, entry := range unprotect {
		full, err := r.Absolute(entry)
		if err != nil {
			return nil, &Error{"files.unprotect", entry, err}
		}
		dir, rest := r.splitReal(filepath.Clean(full))
		lifts = append(lifts, lift{glob: glob{dir, Split(pathglob.Escape(rest))}})
		if CheckPattern(entry+"_") != nil { // a denial's path may end in a space
			continue
		}
		asPattern := lift{glob: glob{dir, Split(rest)}}
		if IsAnyDepth(entry) {
			asPattern.anywhere = Clean(entry)
		}
		lifts = append(lifts, asPattern)
	}
	return lifts, nil
}

// splitReal splits a path into a real folder, and the rest of it: from the
// workspace on, or else from the first name that is a pattern or the last.
func (r *Resolver) splitReal(full string) (dir, rest string) {
	names := Split(disk.ToToken(full))
	for dir = "/"; len(names) > 1; names = names[1:] {
		at, err := r.View.Resolve(disk.FromToken(path.Join(dir, names[0])))
		if err != nil || !at.IsDir() || disk.Within(r.Workspace, disk.FromToken(dir)) {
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
		if !excepts(e, l.sample(), false) && !l.endsInMatchFor(e.Pattern) {
			continue
		}
		if l.anywhere != "" && IsAnyDepth(e.Pattern) {
			out.Unless = append(slices.Clip(out.Unless), l.anywhere)
		} else if pattern, ok := l.from(e.Base); ok {
			out.Unless = append(slices.Clip(out.Unless), pattern)
		}
	}
	return out
}

// endsInMatchFor reports whether l ends in a pattern for that name, as ".env*" is for ".env".
func (l lift) endsInMatchFor(name string) bool {
	if len(l.names) == 0 {
		return false
	}
	ok, _ := path.Match(l.names[len(l.names)-1], name) // a bad pattern takes in nothing
	return ok
}
