package audit

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/disk"
)

var fileKinds = []capability.Kind{capability.EffectRead, capability.EffectWrite, capability.EffectDelete}

// Past these many grants in one folder, the folder is granted.
const (
	manyInFolder    = 6
	manyInWorkspace = 24
)

// Folders that are of use only whole.
var wholeFolders = []string{".git", "node_modules", ".venv", "venv", "vendor", "target"}

func realFolder(dir string) (string, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	at, err := disk.Resolve(abs)
	if err == nil && !at.IsDir() {
		err = fmt.Errorf("the workspace %q is not a folder", abs)
	}
	return at.Path, err
}

// atOrUnder reports whether p is dir or lies beneath it. Either may end in a slash.
func atOrUnder(dir, p string) bool {
	return strings.HasPrefix(strings.TrimSuffix(p, "/")+"/", strings.TrimSuffix(dir, "/")+"/")
}

func lookAt(p string) (exists, isDir bool) {
	info, err := os.Lstat(disk.FromToken(p))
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

// grants are paths, each with whether it is a folder.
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
		needsRead := u.Kind == capability.EffectRead || atOrUnder(l.base, u.Target) || req.AnyProgram
		if needsRead && !l.inToolchain(u, toolchains) {
			l.grantRead(read, u)
		}
	}
	l.grantListed(toolchains, read, edit, write)
	req.Write = l.spell(l.gather(capability.EffectDelete, write))
	req.Edit = l.spell(l.gather(capability.EffectWrite, edit), write)
	req.Read = l.spell(l.gather(capability.EffectRead, read), write, edit)
}

// grantListed grants the folders that a command listed and that it would not see
// otherwise. One whose parent was listed too was only met on a walk.
func (l *learner) grantListed(toolchains capability.PathSet, read grants, others ...grants) {
	seen := map[string]bool{l.base: true} // the grants, and the folders above them
	listed := map[string]bool{}
	all := append([]grants{read}, others...)
	for _, g := range all {
		for p := range g {
			for ; !seen[p]; p = path.Dir(p) {
				seen[p] = true
			}
		}
	}
	var walked []string
	for _, u := range l.uses(capability.EffectRead) { // parents come first
		dir := u.Target
		if !u.byCommand || !u.Dir || l.inToolchain(u, toolchains) || !l.mayWiden(u.Kind, dir) {
			continue
		}
		listed[dir] = true
		switch {
		case seen[dir] || slices.ContainsFunc(all, func(g grants) bool { return g.coversFolder(dir) }):
		case !listed[path.Dir(dir)]:
			l.grant(read, u.Kind, dir, true)
		case seen[path.Dir(dir)]:
			walked = append(walked, l.spelling(dir, true))
		}
	}
	if len(walked) > 0 {
		l.note("folders that were only met while walking the tree: %.100q", walked[:min(len(walked), manyInWorkspace)])
	}
}

func (l *learner) inToolchain(u use, toolchains capability.PathSet) bool {
	return u.byCommand && toolchains.Contains(u.Target, u.Dir)
}

func (l *learner) grantChange(g grants, kind capability.Kind, u use) {
	exists, _ := lookAt(u.Target)
	switch dir := path.Dir(u.Target); {
	case !u.byCommand, u.Dir && u.Kind == capability.EffectWrite:
		l.grant(g, kind, u.Target, u.Dir)
	// What a command makes and removes again may have another name each time.
	case l.mayWiden(kind, dir) && (dir != l.base || !exists || u.Dir):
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
	exists, _ := lookAt(u.Target)
	switch dir := path.Dir(u.Target); {
	case u.byCommand && (u.Dir || !exists): // a command sees the folders above its grants
	case u.byCommand && dir != l.base && atOrUnder(l.base, dir) && l.mayWiden(capability.EffectRead, dir):
		l.grant(g, capability.EffectRead, dir, true)
	default:
		l.grant(g, capability.EffectRead, u.Target, u.Dir)
	}
}

func (l *learner) grant(g grants, kind capability.Kind, p string, isDir bool) {
	if !path.IsAbs(p) || path.Clean(p) != p {
		return // reconcile reports it
	}
	for dir := p; atOrUnder(l.base, dir) && dir != l.base; dir = path.Dir(dir) {
		_, isFolder := lookAt(dir)
		if isFolder && slices.Contains(wholeFolders, path.Base(dir)) && l.held(kind, dir) {
			p, isDir = dir, true
		}
	}
	g[p] = g[p] || isDir
}

// mayWiden reports whether a folder may be granted for the sake of what is in it.
func (l *learner) mayWiden(kind capability.Kind, dir string) bool {
	if dir == l.base {
		return !atOrUnder(dir, l.home) && l.held(kind, dir)
	}
	// Such folders as /opt, ~/projects and ~/.config hold much else.
	shared := strings.Count(dir, "/") < 2 || atOrUnder(dir, l.base) ||
		atOrUnder(dir, l.home) || path.Dir(dir) == l.home
	return !shared && l.held(kind, dir)
}

func homeFolder() string {
	home, err := os.UserHomeDir()
	if err == nil {
		home, err = realFolder(home)
	}
	if err != nil {
		return ""
	}
	return disk.ToToken(home)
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
			many := n > manyInWorkspace || n > manyInFolder && dir != l.base
			if !g[dir] && n > 1 && l.mayWiden(kind, dir) && (many || isAllOf(dir, g)) {
				g[dir] = true
				merged = true
			}
		}
	}
	return g
}

func isAllOf(dir string, g grants) bool {
	entries, err := os.ReadDir(disk.FromToken(dir))
	isLeftOut := func(e os.DirEntry) bool { return !g.covers(path.Join(dir, e.Name())) }
	return err == nil && len(entries) > 0 && !slices.ContainsFunc(entries, isLeftOut)
}

// spell returns the grants as a policy has them, less those that others cover.
func (l *learner) spell(g grants, stronger ...grants) []string {
	var all []string
	for _, p := range slices.Sorted(maps.Keys(g)) {
		if slices.ContainsFunc(stronger, func(s grants) bool { return s.coversFolder(p) || !g[p] && s.covers(p) }) {
			continue
		}
		if text := l.spelling(p, g[p]); l.means(text, p, g[p]) {
			all = append(all, text)
		}
	}
	return all
}

// means reports whether a grant would be of that path and no more. It would not,
// if the path has since become a symlink or a folder.
func (l *learner) means(text, p string, isDir bool) bool {
	scope, err := policy.Resolve(capability.Read(text), l.workspace)
	roots := scope.Effects().Read.Roots() // a worktree's git folder may come with it
	return err == nil && (slices.Contains(roots, p) || isDir && slices.Contains(roots, p+"/"))
}

func (l *learner) spelling(p string, isDir bool) string {
	fromWorkspace, inWorkspace := strings.CutPrefix(p, l.base+"/")
	fromHome, inHome := strings.CutPrefix(p, l.home+"/")
	text := filepath.ToSlash(disk.FromToken(p))
	switch {
	case p == l.base:
		return "."
	case inWorkspace && strings.IndexAny(fromWorkspace, "~$%") == 0:
		text = "./" + fromWorkspace
	case inWorkspace:
		text = fromWorkspace
	case inHome && l.home != "":
		text = "~/" + fromHome
	}
	if isDir && p != "/" {
		text += "/"
	}
	return text
}
