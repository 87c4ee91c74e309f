package policy

import (
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/resolve"
)

func (l *linter) checkPatterns() {
	s := &search{Resolver: l.Resolver, left: maxSearched}
	for _, pattern := range distinct(l.req.Deny) {
		l.checkPattern(s, item{"files.deny", pattern}, l.effects.Read.Roots())
	}
	for _, pattern := range distinct(l.req.ReadOnly) {
		l.checkPattern(s, item{"files.readonly", pattern}, l.effects.Write.Roots())
	}
}

// exceptionsOf is for a pattern that has been resolved once already.
func (l *linter) exceptionsOf(pattern string) []capability.Exception {
	anywhere, placed, _ := l.Exceptions(pattern, "")
	return append(anywhere, placed...)
}

func (l *linter) checkPattern(s *search, at item, roots []string) {
	exceptions := l.exceptionsOf(at.name)
	if s.finds(roots, exceptions) {
		return
	}
	everywhere := append(l.effects.Read.Roots(), l.top()+"/")
	if !resolve.IsAnyDepth(at.name) {
		everywhere = []string{"/"}
	}
	switch {
	case !s.finds(everywhere, exceptions):
		l.reportUnmatched(s, at)
	case at.section == "files.readonly" && s.finds(l.effects.Read.Roots(), exceptions):
		l.report(at, ruleNoEffect, SeverityWarning, "to hide it, list it under deny; otherwise remove it",
			"%q changes nothing: what it matches is not writable anyway, and can still be read", at.name)
	default:
		l.report(at, ruleNoEffect, SeverityNote, "remove it, or keep it as a precaution",
			"%q matches only what is not granted", at.name)
	}
}

var regexpSyntax = lazyRegexp(`^\^|\$$|\||^\.\*\w|\.\+`)

// reportUnmatched warns if there is a sign of a typo. A name that is merely
// absent is often a precaution.
func (l *linter) reportUnmatched(s *search, at item) {
	const message = "%q matches nothing that exists, so it protects nothing yet"
	name, isLiteral := resolve.Literal(at.name)
	full, _ := l.Absolute(name) // it has been resolved once already
	place := path.Clean(disk.ToToken(full))
	_, rest, _ := strings.Cut(resolve.Clean(at.name), "/")
	matches := func(guess string) bool {
		return resolve.CheckPattern(guess) == nil && s.finds([]string{l.top() + "/"}, l.exceptionsOf(guess)) &&
			s.left >= 0
	}
	var meant string
	switch {
	case !isLiteral:
	case strings.HasPrefix(name, ".") && rest == "" && matches("*"+name):
		meant = "*" + name
	case strings.HasPrefix(name, path.Base(l.top())+"/") && matches(rest):
		meant = rest
	default:
		meant = l.nearMiss(place)
	}
	switch {
	case regexpSyntax().MatchString(at.name):
		l.report(at, ruleNoMatch, SeverityWarning,
			`write it as in gitignore, such as "*.pem", and not as a regular expression`, message, at.name)
	case meant != "":
		l.report(at, ruleNoMatch, SeverityWarning, fmt.Sprintf("did you mean %q?", meant), message, at.name)
	case isLiteral && !resolve.IsAnyDepth(at.name) && under(l.top(), place):
		l.report(at, ruleNoMatch, SeverityWarning,
			"correct or remove it; a pattern with a slash starts at the workspace", message, at.name)
	default:
		l.report(at, ruleNoMatch, SeverityNote, "check its spelling, or keep it as a precaution", message, at.name)
	}
}

func (l *linter) checkLifts() {
	writes := len(l.effects.Write.Roots()) > 0
	allDenied, allReadOnly, _ := l.Protections(nil, writes) // the policy has resolved, so these do
	for _, entry := range distinct(l.req.Unprotect) {
		at := item{"files.unprotect", entry}
		denied, readOnly, _ := l.Protections([]string{entry}, writes)
		switch {
		case !reflect.DeepEqual(denied, allDenied):
			l.report(at, ruleUnprotected, SeverityWarning,
				"pass credentials under secrets; if it holds none, waive this",
				"%q lifts a protection on credentials, so the agent and its model can read them", entry)
		case !reflect.DeepEqual(readOnly, allReadOnly):
			l.report(at, ruleUnprotected, SeverityWarning,
				"make that change yourself; or run with --staged, and waive this",
				"%q lifts a protection on what git, a shell, an editor or an agent will run outside the sandbox", entry)
		default:
			l.report(at, ruleNoEffect, SeverityWarning, "remove it; unprotect does not lift a deny or readonly",
				"%q lifts no default protection", entry)
		}
	}
}

// checkRepository finds the files that are hidden in vain, and keys that are not hidden.
func (l *linter) checkRepository() {
	tracked, err := l.tracked()
	if err != nil {
		l.report(item{"", "files"}, ruleTracked, SeverityNote, `see "git ls-files"`,
			"denied files that git tracks were not looked for: %v", err)
	}
	if l.Repo.Common != "" && l.effects.Read.Contains(disk.ToToken(l.Repo.Common)+"/objects", true) {
		l.checkTracked(tracked)
	}
	keys := slices.DeleteFunc(l.privateKeys(tracked), func(p string) bool { return !l.effects.Read.Contains(p, false) })
	if len(keys) > 0 {
		l.report(l.grantOf(keys[0]), ruleCredentials, SeverityNote, "list it under deny",
			"a private key can be read: %s", quoted(l.relative(keys), 3))
	}
}

func (l *linter) checkTracked(tracked []string) {
	const fix = `deny ".git" as well; or stop tracking it, and change any secret that it held`
	const message = "git tracks %s, so the content can still be read from the repository"
	granted := setOf(l.effects.Read.Roots())
	hidden := slices.DeleteFunc(slices.Clone(tracked), func(p string) bool {
		return !granted.Contains(p, false) || l.effects.Read.Contains(p, false)
	})
	for _, pattern := range distinct(l.req.Deny) {
		if len(hidden) == 0 {
			return
		}
		rest := setOf([]string{"/"}, l.exceptionsOf(pattern)...)
		matched := []string{}
		hidden = slices.DeleteFunc(hidden, func(p string) bool {
			denied := !rest.Contains(p, false)
			if denied {
				matched = append(matched, p)
			}
			return denied
		})
		if len(matched) > 0 {
			l.report(item{"files.deny", pattern}, ruleTracked, SeverityWarning, fix, message,
				quoted(l.relative(matched), 3))
		}
	}
	if len(hidden) > 0 {
		l.report(l.grantOf(hidden[0]), ruleTracked, SeverityWarning, fix, message+", despite a default protection",
			quoted(l.relative(hidden), 3))
	}
}

func (l *linter) grantOf(p string) item {
	if i := slices.IndexFunc(l.grants, func(g grant) bool { return g.holds(p) }); i >= 0 {
		return l.grants[i].item
	}
	return item{"", "files"}
}
