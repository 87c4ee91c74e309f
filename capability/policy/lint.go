package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/resolve"
	"github.com/writlet/writlet/internal/toolchain"
)

// A Severity is how much a [Finding] matters.
type Severity string

// The severities.
const (
	SeverityNote    Severity = "note"    // worth knowing, and often meant
	SeverityWarning Severity = "warning" // probably not what was meant
	SeverityError   Severity = "error"   // undoes the confinement, or cannot work
)

// A Finding is a likely mistake in a policy.
type Finding struct {
	// Rule is the name by which it is waived.
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	// Line and Column count from 1. They are 0 if no line is at fault.
	Line   int `json:"line"`
	Column int `json:"column"`
	// Message gives the consequence. Paths and names in it are quoted.
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Waived is the reason that the file gives for accepting it, if it does.
	Waived string `json:"waived,omitempty"`
}

// Fails reports whether f is a warning or worse, and not waived.
func (f Finding) Fails() bool { return f.Severity != SeverityNote && f.Waived == "" }

const (
	ruleBroad         = "broad-grant"
	ruleCredentials   = "credentials"
	ruleWritesCode    = "writes-trusted"
	ruleHostService   = "host-service"
	ruleUnprotected   = "unprotected"
	ruleTracked       = "tracked"
	ruleInterpreter   = "interpreter"
	ruleEnvSecret     = "env-secret"
	ruleOpenEgress    = "open-egress"
	rulePublicSuffix  = "public-suffix"
	ruleSecretHost    = "secret-host"
	ruleOpenArguments = "open-arguments"
	ruleLifetime      = "lifetime"
	ruleShadowed      = "shadowed"
	ruleContradiction = "contradiction"
	ruleNoMatch       = "no-match"
	ruleNoEffect      = "no-effect"
	ruleTooTight      = "too-tight"
	ruleStoredData    = "stored-data"
	ruleHeuristic     = "heuristic"
	ruleWaiver        = "waiver"
	ruleUnused        = "unused"
)

// lintRules are those that can be waived.
var lintRules = []string{
	ruleBroad, ruleCredentials, ruleWritesCode, ruleHostService, ruleUnprotected, ruleTracked, ruleInterpreter,
	ruleEnvSecret, ruleOpenEgress, rulePublicSuffix, ruleSecretHost, ruleOpenArguments, ruleLifetime, ruleShadowed,
	ruleContradiction, ruleNoMatch, ruleNoEffect, ruleTooTight, ruleStoredData, ruleHeuristic,
}

// Lint returns the policy's likely mistakes on this machine, in order of line,
// with those that it waives. It reads the workspace and starts no process. It is
// an error if the policy does not resolve, or has over 4,096 entries.
//
// It does not know the task, so it misses a grant that is only more than the
// task needs. It judges tools and variables by their names.
func (p *Policy) Lint(workspace string) ([]Finding, error) {
	l, err := newLinter(p, workspace)
	if err != nil {
		return nil, err
	}
	for _, g := range l.grants {
		l.checkGrant(g)
	}
	l.checkPatterns()
	l.checkLifts()
	l.checkRepository()
	l.checkExec()
	l.checkNet()
	l.checkSecrets()
	l.checkTools()
	l.checkLimits()
	l.checkFlow()
	l.waive()
	return l.sorted(), nil
}

// A linter is a policy, what it resolves to, and the findings so far.
type linter struct {
	project
	policy   *Policy
	req      capability.Request
	scope    capability.Scope
	effects  capability.Effects
	host     *toolchain.Host
	grants   []grant
	marks    map[item]mark
	findings []Finding
}

// A grant is one entry of read, write or edit.
type grant struct {
	item
	path     string // in a token's form
	isFolder bool
}

func (g grant) changes() bool { return g.section != "files.read" }

// holds reports whether p is the granted path or lies beneath it.
func (g grant) holds(p string) bool { return p == g.path || g.isFolder && under(g.path, p) }

func under(dir, p string) bool {
	_, ok := resolve.Beneath(dir, p)
	return ok
}

// maxLinted is more entries than a token can hold. Comparing them takes quadratic time.
const maxLinted = 4096

func newLinter(p *Policy, workspace string) (*linter, error) {
	if len(p.marks) > maxLinted {
		m := p.marks[maxLinted]
		const format = "the policy has more than the %d entries that can be checked; grant folders and wildcards"
		return nil, &Error{p.filename, m.line, m.column, fmt.Errorf(format, maxLinted)}
	}
	r, err := p.resolver(workspace)
	if err != nil {
		return nil, err
	}
	l := &linter{
		project: project{r}, policy: p, req: p.request, host: toolchain.NewHost(r.Workspace), marks: map[item]mark{},
	}
	if l.scope, err = r.Issue(p.request); err != nil {
		return nil, p.locate(err)
	}
	l.effects = l.scope.Effects()
	for _, m := range slices.Backward(p.marks) {
		l.marks[m.item] = m
	}
	for _, section := range []string{"files.write", "files.edit", "files.read"} {
		for _, name := range distinct(*resolve.Lists(&l.req)[section]) {
			root, _ := r.Root(name) // issue has resolved it
			g := grant{item: item{section, name}}
			g.path, g.isFolder = splitRoot(root)
			l.grants = append(l.grants, g)
		}
	}
	return l, nil
}

func distinct(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

// report adds a finding about an item. The fix comes before the message's format.
func (l *linter) report(at item, rule string, severity Severity, fix, format string, args ...any) {
	m := l.marks[at]
	l.findings = append(l.findings, Finding{
		Rule: rule, Severity: severity, Line: m.line, Column: m.column, Message: fmt.Sprintf(format, args...), Fix: fix,
	})
}

func (l *linter) sorted() []Finding {
	slices.SortStableFunc(l.findings, func(a, b Finding) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return l.findings
}

func (l *linter) lifetime() time.Duration { return cmp.Or(l.req.TTL, defaultTTL) }

func (l *linter) checkLimits() {
	const shortest, long, longest = 10 * time.Second, 7 * day, 90 * day
	at, ttl := (item{"", "ttl"}), formatDuration(l.lifetime())
	switch {
	case l.lifetime() > longest:
		l.report(at, ruleLifetime, SeverityError, "use hours, and issue a token for each task",
			"no token can be issued for %s: the limit is 90d", ttl)
	case l.lifetime() > long:
		l.report(at, ruleLifetime, SeverityWarning, "use hours, and issue a token for each task",
			"a token and key that leak stay good for %s", ttl)
	case l.lifetime() < shortest:
		l.report(at, ruleTooTight, SeverityWarning, "check the unit",
			"the token ends, and its commands are killed, after %s", ttl)
	}
	for _, meter := range slices.Sorted(maps.Keys(l.req.Limits.Budgets)) {
		l.checkBudget(meter, l.req.Limits.Budgets[meter])
	}
	l.checkQuotas()
	for _, name := range distinct(l.req.Limits.Ask) {
		at := item{"ask", builtin.ShortName(name)}
		switch {
		case !isEffect(name) || grants(l.scope, name):
		case strings.HasPrefix(name, secretPrefix):
			l.report(at, ruleNoEffect, SeverityError, "name a secret that is listed under secrets",
				"%.80q is not granted, so no token can be issued", at.name)
		default:
			l.report(at, ruleNoEffect, SeverityWarning, "name an effect that is granted",
				"%.80q is not granted, so this never asks for an approval", at.name)
		}
	}
}

func (l *linter) checkBudget(meter capability.Meter, n int64) {
	const fewBytes = 100
	at := item{"limits", string(meter)}
	tool, isTool := strings.CutPrefix(string(meter), string(capability.CallsTo("")))
	if isTool {
		at = item{toolItem(tool).section + "." + builtin.ShortName(tool), "max_calls"}
	}
	kind, countsEffect := meteredEffects[meter]
	switch {
	case n > 0 && countsEffect && !grants(l.scope, string(kind)):
		l.report(at, ruleNoEffect, SeverityWarning, "remove it; to limit another tool, give that max_calls",
			"%v is not granted, so no file tool, command or request counts against %s", kind, meter)
	case n == 0 && (isTool || meter == capability.Calls):
		l.report(at, ruleTooTight, SeverityWarning, "for no limit, leave the key out",
			"a limit of 0 refuses every call")
	case n > 0 && n < fewBytes && (meter == capability.BytesWritten || meter == capability.BytesSent):
		l.report(at, ruleTooTight, SeverityWarning, fmt.Sprintf("give a unit, as in %dMB", n),
			"the limit is %d bytes in all", n)
	}
}

func toolItem(name string) item {
	if name != builtin.ShortName(name) {
		return item{"builtins", builtin.ShortName(name)}
	}
	return item{"tools", name}
}
