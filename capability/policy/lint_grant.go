package policy

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/resolve"
)

// Places that matter when a grant outside the workspace reaches them. Those that
// are relative start at the home folder.
var (
	// Whole folders of other programs' logins, which no list of files can keep up with.
	loginFolders  = []string{".config", ".local/share", "Library/Application Support", "AppData/Roaming"}
	systemSecrets = []string{
		"/etc/shadow", "/etc/ssh", "/etc/ssl/private", "/run/secrets", "/proc/1/environ", "/dev/mem",
	}
	personalFolders = []string{"Documents", "Desktop", "Downloads", "Pictures", "Mail", "Library/Mail"}
	// What the system, or the user's tools outside the sandbox, will run or obey.
	trustedPlaces = []string{
		"/etc", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/boot", "/var/spool/cron", "/Library", "/Applications",
		"bin", ".local/bin", ".local/lib", ".local/share/applications", "Library/LaunchAgents",
		"go/bin", "go/pkg", ".cargo", ".rustup", ".npm", ".nvm", ".pyenv", ".m2", ".gradle",
		".cache/go-build", ".cache/pip", ".cache/uv", ".cache/pre-commit", ".cache/yarn", "Library/Caches/go-build",
	}
	socketFolders = []string{"/run", "/var/run"}
	tempFolders   = []string{"/tmp", "/var/tmp", "/dev/shm"}
)

func (l *linter) top() string { return disk.ToToken(l.Workspace) }

// checkGrant reports the worst thing about a grant, since the rest follow from it.
func (l *linter) checkGrant(g grant) {
	checks := []func(grant) bool{l.grantHoldsHome, l.grantIsExcepted}
	if !under(l.top(), g.path) {
		checks = append(checks, l.grantReachesService, l.grantReachesTrusted, l.grantReachesCredentials, l.grantIsBroad)
	}
	for _, check := range append(checks, l.grantIsAbsent, l.grantIsShadowed) {
		if check(g) {
			return
		}
	}
	if dir := l.reached(g, l.effects.Write, searchPath(), true); dir != "" && g.changes() {
		l.report(g.item, ruleWritesCode, SeverityNote, "list it under readonly, or take it off PATH",
			"%q is on your PATH, so what the agent puts there may run outside the sandbox", dir)
	}
}

func searchPath() []string {
	return slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir)
	})
}

// places returns where the names lead, as a token's paths.
func (l *linter) places(names []string) []string {
	var all []string
	for _, name := range names {
		if !strings.HasPrefix(name, "/") && !filepath.IsAbs(name) {
			name = filepath.Join(l.Home, name)
		}
		if at, err := l.View.Resolve(name); err == nil {
			all = append(all, disk.ToToken(at.Path))
		}
	}
	return all
}

// reached returns the first of the places that g holds, unless the set takes it
// out. With inside, one that g lies in counts too.
func (l *linter) reached(g grant, set capability.PathSet, names []string, inside bool) string {
	for _, place := range l.places(names) {
		holdsIt := g.holds(place) && set.Covers(place) != capability.None
		liesInIt := under(place, g.path) && !under(place, l.top())
		if holdsIt || inside && liesInIt {
			return place
		}
	}
	return ""
}

func (l *linter) grantHoldsHome(g grant) bool {
	if g.path != "/" && (l.Home == "" || !g.holds(disk.ToToken(l.Home))) {
		return false
	}
	if g.changes() {
		l.report(g.item, ruleBroad, SeverityError, "grant the folders that the task needs",
			"%q lets the whole home folder be changed, programs that you run included", g.name)
	} else {
		l.report(g.item, ruleBroad, SeverityWarning,
			"grant the folders that the task needs; commands can already read their toolchains",
			"%q exposes the whole home folder, and only well-known credentials there are protected", g.name)
	}
	return true
}

func (l *linter) grantIsExcepted(g grant) bool {
	kind, set := capability.EffectRead, l.effects.Read
	if g.changes() {
		kind, set = capability.EffectWrite, l.effects.Write
	}
	e, excepted := exceptionOn(set, g.path, g.isFolder)
	if !excepted || g.isFolder && set.Covers(g.path) != capability.None && len(l.req.Unprotect) > 0 {
		return false
	}
	rule, fix := ruleContradiction, "remove the grant or narrow the rule: deny and readonly always win"
	if e.Origin == capability.FromDefaults {
		fix = "remove it; pass a credential under secrets, or if the task needs the file itself, " +
			"list it under unprotect"
		if _, hidden := exceptionOn(l.effects.Read, g.path, g.isFolder); hidden {
			rule = ruleCredentials
		}
	}
	l.report(g.item, rule, SeverityError, fix, "%q allows no %v: it falls under the %v", g.name, kind, e)
	return true
}

// exceptionOn returns an exception of the set that takes out a path, or all that
// is in a folder.
func exceptionOn(set capability.PathSet, p string, isFolder bool) (capability.Exception, bool) {
	out := func(set capability.PathSet) bool {
		return !set.Contains(p, isFolder) ||
			isFolder && !set.Contains(path.Join(p, "x"), false) && !set.Contains(path.Join(p, "y.z"), false)
	}
	if out(set) {
		for _, e := range set.Exceptions() {
			if out(setOf([]string{"/"}, e)) {
				return e, true
			}
		}
	}
	return capability.Exception{}, false
}

func (l *linter) grantReachesService(g grant) bool {
	info, err := os.Lstat(disk.FromToken(g.path))
	isSocket := err == nil && info.Mode()&fs.ModeSocket != 0 || path.Ext(g.path) == ".sock"
	if !isSocket && l.reached(g, l.effects.Read, socketFolders, false) == "" {
		return false
	}
	l.report(g.item, ruleHostService, SeverityWarning, "remove it; to reach a service, grant its port under net",
		"%q is for the sockets of the host's services, which act outside the sandbox", g.name)
	return true
}

func (l *linter) grantReachesTrusted(g grant) bool {
	if !g.changes() {
		return false
	}
	const fix = "write in the workspace; commands have a private home, /tmp and build caches"
	if dir := l.reached(g, l.effects.Write, searchPath(), true); dir != "" && !under(l.top(), dir) {
		l.report(g.item, ruleWritesCode, SeverityError, fix,
			"%q can change %q, which is on PATH: you would run it outside the sandbox", g.name, dir)
		return true
	}
	roots, _ := l.host.Find(l.host.Installed())
	trusted := slices.Concat(trustedPlaces, resolve.HostPaths(roots))
	if place := l.reached(g, l.effects.Write, trusted, true); place != "" {
		l.report(g.item, ruleWritesCode, SeverityError, fix,
			"%q reaches into %q, which programs outside the sandbox run or obey", g.name, place)
		return true
	}
	if slices.Contains(l.places(tempFolders), g.path) {
		l.report(g.item, ruleWritesCode, SeverityWarning, fix,
			"%q holds the files and sockets of your other programs", g.name)
		return true
	}
	return false
}

const fixNarrower = "grant only the file or folder that the task needs"

func (l *linter) grantReachesCredentials(g grant) bool {
	if place := l.reached(g, l.effects.Read, loginFolders, false); place != "" {
		l.report(g.item, ruleCredentials, SeverityWarning, fixNarrower,
			"%q exposes %q, where programs keep logins; only well-known ones are protected", g.name, place)
		return true
	}
	if place := l.reached(g, l.effects.Read, systemSecrets, true); place != "" {
		l.report(g.item, ruleCredentials, SeverityWarning, fixNarrower,
			"%q exposes %q, where the system keeps secrets", g.name, place)
		return true
	}
	return false
}

func (l *linter) grantIsBroad(g grant) bool {
	if l.reached(g, l.effects.Read, personalFolders, false) != "" {
		l.report(g.item, ruleBroad, SeverityWarning, fixNarrower, "%q exposes personal files", g.name)
		return true
	}
	if g.holds(l.top()) && (l.Repo.Top == "" || !under(disk.ToToken(l.Repo.Top), g.path)) {
		l.report(g.item, ruleBroad, SeverityWarning, fixNarrower,
			"%q is above the project, so it takes in all that lies beside it", g.name)
		return true
	}
	return false
}

func (l *linter) grantIsAbsent(g grant) bool {
	if at, err := l.View.Resolve(disk.FromToken(g.path)); err != nil || at.Info != nil {
		return false
	}
	near := l.nearMiss(g.path)
	switch isFile := path.Ext(g.path) != "" && !g.isFolder; {
	case near != "" && (!g.changes() || !isFile):
		l.report(g.item, ruleNoMatch, SeverityWarning, fmt.Sprintf("did you mean %q?", near),
			"%q does not exist", g.name)
	case !g.changes() && !l.effects.Write.Contains(g.path, g.isFolder):
		l.report(g.item, ruleNoMatch, SeverityWarning, "correct or remove it",
			"%q does not exist, so there is nothing to read", g.name)
	case g.changes() && !g.isFolder && !isFile:
		l.report(g.item, ruleNoMatch, SeverityWarning, fmt.Sprintf("for a folder, write %q", g.name+"/"),
			"%q does not exist, so it is taken for one file, with nothing beneath it", g.name)
	default:
		return false
	}
	return true
}

// grantIsShadowed warns only where the narrower entry looks like a restriction.
func (l *linter) grantIsShadowed(g grant) bool {
	for _, other := range l.grants { // in order of strength
		twin := other.path == g.path && other.section == g.section && other.name >= g.name
		if twin || !other.holds(g.path) || strength(other) < strength(g) {
			continue
		}
		looksNarrower := g.section == "files.edit" || other.path != g.path
		if other.section != g.section && looksNarrower && l.effects.Write.Contains(g.path, g.isFolder) {
			l.report(g.item, ruleShadowed, SeverityWarning,
				"grants add up; narrow the other, or list this under readonly",
				"%q does not restrict anything: %s has %q", g.name, other.section, other.name)
		} else {
			l.report(g.item, ruleShadowed, SeverityNote, "remove it",
				"%q adds nothing: %s has %q", g.name, other.section, other.name)
		}
		return true
	}
	return false
}

func strength(g grant) int {
	return slices.Index([]string{"files.read", "files.edit", "files.write"}, g.section)
}
