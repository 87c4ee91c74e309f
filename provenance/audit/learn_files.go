package audit

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/hostpath"
	"github.com/writlet/writlet/internal/pathglob"
)

var fileKinds = []capability.Kind{capability.EffectRead, capability.EffectWrite, capability.EffectDelete}

// Past these many grants in one folder, the folder is granted.
const (
	crowd      = 6
	crowdAtTop = 24
)

// Folders that are of use only whole.
var units = []string{".git", "node_modules", ".venv", "venv", "vendor", "target"}

func realFolder(dir string) (string, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	resolved, info, err := hostpath.Real(abs, ".")
	if err == nil && (info == nil || !info.IsDir()) {
		err = fmt.Errorf("the workspace %q is not a folder", abs)
	}
	return resolved, err
}

// atOrUnder reports whether p is dir or lies beneath it. Either may end in a slash.
func atOrUnder(dir, p string) bool {
	return strings.HasPrefix(strings.TrimSuffix(p, "/")+"/", strings.TrimSuffix(dir, "/")+"/")
}

func (l *learner) look(p string) (exists, isDir bool) {
	info, err := os.Lstat(hostpath.FromToken(p))
	return err == nil, err == nil && info.IsDir()
}

// isIncidental reports whether a command needs no grant for an effect: the sandbox
// provides it, or it fills a cache that Python does without.
func isIncidental(e capability.Effect) bool {
	if !slices.Contains(fileKinds, e.Kind) {
		return false
	}
	if atOrUnder("/proc", e.Target) || atOrUnder("/dev", e.Target) || atOrUnder("/sys", e.Target) {
		return true
	}
	return strings.Contains(e.Target, "/.pytest_cache") || strings.Contains(e.Target, "/pytest-cache-files-") ||
		e.Kind != capability.EffectRead && strings.Contains(e.Target+"/", "/__pycache__/")
}

// A grants is a set of paths, each with whether it is a folder.
type grants map[string]bool

func (g grants) covers(p string) bool {
	if _, ok := g[p]; ok {
		return true
	}
	return p != "/" && g.coversFolder(path.Dir(p))
}

func (g grants) coversFolder(dir string) bool {
	return g[dir] || dir != "/" && g.coversFolder(path.Dir(dir))
}

func (l *learner) learnFiles(req *capability.Request, toolchains capability.PathSet) {
	read, edit, write := grants{}, grants{}, grants{}
	for _, u := range l.uses(capability.EffectWrite, capability.EffectDelete) {
		// The kernel can hold a command to a folder only if all may be done in it.
		if u.Kind == capability.EffectDelete || u.byCommand && l.held(capability.EffectDelete, path.Dir(u.Target)) {
			l.grantChange(write, capability.EffectDelete, u)
		} else {
			l.grantChange(edit, capability.EffectWrite, u)
		}
	}
	for _, u := range l.uses(capability.EffectRead, capability.EffectExec) {
		if !l.inToolchain(u, toolchains) && (u.Kind == capability.EffectRead || atOrUnder(l.top, u.Target) || req.AnyProgram) {
			l.grantRead(read, u)
		}
	}
	req.Write = l.spell(l.gather(capability.EffectDelete, write))
	req.Edit = l.spell(l.gather(capability.EffectWrite, edit), write)
	req.Read = l.spell(l.gather(capability.EffectRead, read), write, edit)
}

func (l *learner) inToolchain(u use, toolchains capability.PathSet) bool {
	return u.byCommand && toolchains.Contains(u.Target, u.Dir)
}

func (l *learner) grantChange(g grants, kind capability.Kind, u use) {
	exists, _ := l.look(u.Target)
	switch dir := path.Dir(u.Target); {
	case !u.byCommand, u.Dir && u.Kind == capability.EffectWrite:
		l.grant(g, kind, u.Target, u.Dir)
	// What a command makes and removes again may have another name each time.
	case l.mayWiden(kind, dir) && (dir != l.top || !exists || u.Dir):
		l.grant(g, kind, dir, true)
	default:
		l.grant(g, kind, u.Target, u.Dir)
	}
}

// grantRead gives a command the folder of each file that it read, since a trace
// does not show the files beside it that were only looked for.
func (l *learner) grantRead(g grants, u use) {
	if dir, name := path.Split(u.Target); path.Base(dir) == "__pycache__" {
		module, _, _ := strings.Cut(name, ".")
		u.Target = path.Join(dir, "..", module+".py")
	}
	exists, _ := l.look(u.Target)
	switch dir := path.Dir(u.Target); {
	case u.byCommand && (u.Dir || !exists): // a command sees the folders above its grants
	case u.byCommand && dir != l.top && atOrUnder(l.top, dir) && l.mayWiden(capability.EffectRead, dir):
		l.grant(g, capability.EffectRead, dir, true)
	default:
		l.grant(g, capability.EffectRead, u.Target, u.Dir)
	}
}

func (l *learner) grant(g grants, kind capability.Kind, p string, isDir bool) {
	if !path.IsAbs(p) || path.Clean(p) != p {
		return // settle reports it
	}
	for dir := p; atOrUnder(l.top, dir) && dir != l.top; dir = path.Dir(dir) {
		if _, isFolder := l.look(dir); slices.Contains(units, path.Base(dir)) && isFolder && l.held(kind, dir) {
			p, isDir = dir, true
		}
	}
	g[p] = g[p] || isDir
}

// mayWiden reports whether a folder may be granted for the sake of what is in it.
func (l *learner) mayWiden(kind capability.Kind, dir string) bool {
	home := homeFolder()
	shared := strings.Count(dir, "/") < 2 || atOrUnder(dir, l.top) && dir != l.top || home != "" && (atOrUnder(dir, home) || path.Dir(dir) == home && !atOrUnder(l.top, dir))
	return (!shared || dir == l.top && !atOrUnder(dir, home)) && l.held(kind, dir)
}

func homeFolder() string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	resolved, _ := realFolder(home) // without one, no path is written from it
	return hostpath.ToToken(resolved)
}

// gather puts a folder in place of its entries where they are many, or all that
// it has.
func (l *learner) gather(kind capability.Kind, g grants) grants {
	for merged := true; merged; {
		merged = false
		counts := map[string]int{}
		for p := range g {
			if p != "/" && g.coversFolder(path.Dir(p)) {
				delete(g, p)
			} else {
				counts[path.Dir(p)]++
			}
		}
		for dir, n := range counts {
			many := n > crowdAtTop || n > crowd && dir != l.top
			if !g[dir] && n > 1 && l.mayWiden(kind, dir) && (many || isAllOf(dir, g)) {
				g[dir], merged = true, true
			}
		}
	}
	return g
}

func isAllOf(dir string, g grants) bool {
	entries, err := os.ReadDir(hostpath.FromToken(dir))
	return err == nil && len(entries) > 0 && !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !g.covers(path.Join(dir, e.Name())) })
}

// spell returns the grants as a policy has them, less those that others cover.
func (l *learner) spell(g grants, stronger ...grants) []string {
	var all []string
	for _, p := range slices.Sorted(maps.Keys(g)) {
		if slices.ContainsFunc(stronger, func(s grants) bool { return s.coversFolder(p) || !g[p] && s.covers(p) }) {
			continue
		}
		// A path that has since become a link, or a folder, would grant something else.
		resolved, info, err := hostpath.Real(l.workspace, hostpath.FromToken(p))
		text := l.spelling(p, g[p])
		if _, bad := policy.Resolve(capability.Read(text), l.workspace); err == nil && bad == nil && hostpath.ToToken(resolved) == p && (g[p] || info == nil || !info.IsDir()) {
			all = append(all, text)
		}
	}
	return all
}

func (l *learner) spelling(p string, isDir bool) string {
	text := p
	if home := homeFolder(); p == l.top {
		return "."
	} else if rel, ok := strings.CutPrefix(p, l.top+"/"); ok && strings.ContainsAny(rel[:1], "~$%") {
		text = "./" + rel
	} else if ok {
		text = rel
	} else if rel, ok := strings.CutPrefix(p, home+"/"); ok && home != "" {
		text = "~/" + rel
	} else {
		text = filepath.ToSlash(hostpath.FromToken(p))
	}
	if isDir && p != "/" {
		text += "/"
	}
	return text
}

// settle holds the request to the log: it lifts the default protections from what
// was used, closes what was denied, and notes what is still not allowed.
func (l *learner) settle(req *capability.Request, toolchains capability.PathSet) (capability.Scope, error) {
	scope, err := policy.Resolve(*req, l.workspace)
	if err != nil {
		return scope, err
	}
	for _, u := range l.uses(fileKinds...) {
		d, denied := errors.AsType[*capability.Denial](scope.CheckEffect(u.Effect))
		// Only a token can show that it was lifted then, and the read not merely tried.
		if denied && d.Missing != nil && len(d.Missing.Unprotect) > 0 && len(l.roots) > 0 && !l.inToolchain(u, toolchains) {
			req.Unprotect = append(req.Unprotect, l.anchored(u.Target, func(s string) string { return s }))
		}
	}
	for u := range l.denied {
		l.close(req, scope, u.Effect)
	}
	for _, list := range []*[]string{&req.Unprotect, &req.Deny, &req.ReadOnly} {
		*list = slices.Compact(slices.Sorted(slices.Values(*list)))
	}
	if scope, err = policy.Resolve(*req, l.workspace); err == nil {
		l.noteLeftOut(scope, toolchains)
	}
	return scope, err
}

// anchored names one place, where a bare name would match at any depth.
func (l *learner) anchored(p string, escape func(string) string) string {
	if rel, ok := strings.CutPrefix(p, l.top+"/"); ok && strings.Contains(rel, "/") {
		return escape(l.spelling(p, false))
	}
	return escape(p)
}

// close takes a denied path out of a folder that was granted for its neighbours.
func (l *learner) close(req *capability.Request, scope capability.Scope, e capability.Effect) {
	if scope.CheckEffect(e) != nil {
		return
	}
	list, kinds := &req.ReadOnly, fileKinds[1:]
	if e.Kind == capability.EffectRead {
		list, kinds = &req.Deny, fileKinds
	}
	switch {
	case l.used[use{e, true}] || l.used[use{e, false}]:
	case slices.Contains(fileKinds, e.Kind) && len(*list) < maxClosed && !slices.ContainsFunc(l.uses(kinds...), func(u use) bool { return atOrUnder(e.Target, u.Target) }):
		*list = append(*list, l.closing(e.Target))
	default:
		l.note("how to keep refusing %v %.300q: what was used takes it in", e.Kind, e.Target)
	}
}

// maxClosed is about as many exceptions as leave room in a token.
const maxClosed = 100

// closing returns a pattern for a path. What a pattern cannot hold becomes "?".
func (l *learner) closing(p string) string {
	return l.anchored(p, func(s string) string {
		s = strings.NewReplacer("{", "?", " ", "[ ]").Replace(pathglob.Escape(strings.NewReplacer(`\`, "\x00").Replace(s)))
		return strings.NewReplacer("\x00", "?", "\ufffd", "?").Replace(s)
	})
}

func (l *learner) noteLeftOut(scope capability.Scope, toolchains capability.PathSet) {
	for u := range l.used {
		exists, _ := l.look(u.Target)
		passing := u.byCommand && u.Kind == capability.EffectRead && (u.Dir || !exists || strings.Contains(u.Target, "/__pycache__/"))
		if !passing && scope.CheckEffect(u.Effect) != nil && (u.Kind != capability.EffectRead || !l.inToolchain(u, toolchains)) {
			l.note("%v %.300q, which a policy cannot name here, or which has since changed", u.Kind, u.Target)
		}
	}
}
