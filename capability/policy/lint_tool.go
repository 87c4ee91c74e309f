package policy

import (
	"iter"
	"maps"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/limit"
)

// A tool is judged by the first verb in its name.
var (
	lookingVerbs = []string{
		"get", "list", "read", "search", "find", "lookup", "show", "view", "describe", "count", "check", "fetch",
		"preview",
	}
	actingVerbs = []string{
		"send", "post", "publish", "reply", "forward", "share", "invite", "upload", "submit", "write", "create",
		"add", "insert", "update", "edit", "set", "put", "patch", "modify", "move", "rename", "delete", "remove",
		"drop", "destroy", "purge", "cancel", "close", "kill", "stop", "restart", "run", "exec", "execute", "eval",
		"shell", "install", "deploy", "push", "merge", "approve", "grant", "revoke", "pay", "charge", "refund",
		"transfer", "buy", "purchase", "book",
	}
)

// The last words of the arguments that say where a call lands, or what it does.
var (
	targetWords  = []string{"to", "cc", "bcc", "recipient", "recipients", "url", "uri", "host", "path", "destination"}
	contentWords = []string{"command", "cmd", "script", "code", "sql", "query", "statement", "amount"}
)

// amountWords mark a number that, when negative, reverses what a call does.
var amountWords = []string{"amount", "price", "total", "cents", "fee", "quantity", "qty"}

// The effects that commands have just as these built-in tools do.
var sharedEffects = map[string]capability.Kind{
	builtin.ReadFile: capability.EffectRead, builtin.WriteFile: capability.EffectWrite,
	builtin.EditFile: capability.EffectWrite, builtin.MoveFile: capability.EffectDelete,
	builtin.DeleteFile: capability.EffectDelete, builtin.Fetch: capability.EffectNet,
}

func acts(tool string) bool {
	for _, word := range wordsOf(tool) {
		if slices.Contains(lookingVerbs, word) || slices.Contains(actingVerbs, word) {
			return slices.Contains(actingVerbs, word)
		}
	}
	return false
}

func (l *linter) checkTools() {
	implied := builtin.Implied(l.effects)
	for _, name := range slices.Sorted(maps.Keys(l.req.Tools)) {
		at, args := toolItem(name), l.req.Tools[name]
		_, hasArgs := l.marks[item{at.section + "." + at.name, "args"}]
		hasNamesake := grants(l.scope, capability.Reserved+name)
		if hasNamesake && hasArgs && limit.Restricts(l.req.Limits, l.scope, name) {
			l.report(at, ruleShadowed, SeverityNote,
				`move it under "builtins"; if the other tool is meant, set the built-in to false there`,
				"this is about another tool called %q, and the built-in refuses every call while it stands", name)
		}
		switch {
		case at.section == "builtins" && !slices.Contains(implied, name):
			l.report(at, ruleNoEffect, SeverityWarning, "grant its effect under files, exec or net, or remove it",
				"the built-in %q can do nothing under this policy", at.name)
		case at.section == "builtins":
		case hasNamesake && !hasArgs && args != nil:
			l.report(at, ruleNoEffect, SeverityWarning, `move it under "builtins"`,
				"this is about another tool called %q, and the built-in refuses every call while it stands", name)
		case !hasArgs && args != nil:
			l.report(at, ruleTooTight, SeverityWarning, `add "args: any" or name them; for none, write "args: {}"`,
				"%.80q is refused if it is given any argument", name)
		case acts(name) && isOpen(args):
			l.report(at, ruleOpenArguments, l.unlessAsked(name),
				`name its arguments and constrain where it acts, or add "ask: true"`,
				"%.80q seems to have side effects, and may be given any arguments", name)
		}
		for _, arg := range slices.Sorted(maps.Keys(args)) {
			argument := item{at.section + "." + at.name + ".args", arg}
			l.checkArgument(name, argument, arg, args[arg])
		}
	}
	for _, name := range distinct(l.req.Without) {
		if kind, ok := sharedEffects[name]; ok && grants(l.scope, string(kind)) && grants(l.scope, builtin.Bash) {
			l.report(toolItem(name), ruleShadowed, SeverityWarning,
				"narrow the grant itself: edit allows no deleting, and read no change",
				"removing %q does not stop %v: commands can still do it", builtin.ShortName(name), kind)
		}
	}
}

func isOpen(args capability.Args) bool {
	_, open := args["*"]
	return open || args == nil
}

func (l *linter) unlessAsked(tool string) Severity {
	if slices.Contains(l.req.Limits.Ask, tool) {
		return SeverityNote
	}
	return SeverityWarning
}

// checkArgument judges an argument, or a field within it, by its own name.
func (l *linter) checkArgument(tool string, at item, name string, c capability.Constraint) {
	f := formOf(c)
	for field, inner := range f.fieldsWithin() {
		l.checkArgument(tool, at, field, inner)
	}
	words := wordsOf(name)
	last := lastOf(words)
	isTarget := slices.Contains(targetWords, last)
	isAmount := anyAmong(words, amountWords)
	decisive := tool == builtin.ShortName(tool) && acts(tool) && (isTarget || slices.Contains(contentWords, last))
	switch {
	case !c.IsOptional() && unsatisfiable(c):
		l.report(at, ruleContradiction, SeverityError, "to allow either of two values, use one_of or any",
			"no value of %.80q passes, so every call is refused", name)
	case strings.Contains(name, "."):
		l.report(at, ruleNoMatch, SeverityWarning,
			`constrain the outer argument with "fields"`,
			"%.80q is taken for one argument's name, and constrains nothing inside an object", name)
	case isTarget && slices.ContainsFunc(f.parts(), hasStar):
		l.report(at, ruleOpenArguments, l.unlessAsked(tool), "use one_of, email, paths or urls",
			`in a pattern, "*" also takes in commas, slashes and "..", so %.80q can point elsewhere`, name)
	case isTarget && slices.ContainsFunc(f.parts(), hasAnyChar):
		l.report(at, ruleOpenArguments, l.unlessAsked(tool), `write "\." for a dot, or use one_of, email, paths or urls`,
			`in a regex, "." also takes in commas, slashes and "@", so %.80q can point elsewhere`, name)
	case decisive && f.Type == "range" && f.Max == nil:
		l.report(at, ruleOpenArguments, SeverityWarning, "give a max", "%.80q has no upper bound", name)
	case isAmount && hasNoMinimum(f):
		l.report(at, ruleOpenArguments, SeverityWarning, "give a min, such as 0",
			"%.80q has no lower bound, so it may be negative", name)
	case decisive && isUnlisted(f):
		l.report(at, ruleOpenArguments, l.unlessAsked(tool), `list what it may be, or add "ask: true"`,
			"%.80q seems to have side effects, and the agent chooses its %.80q", tool, name)
	}
}

// fieldsWithin yields the fields of an object, or of the objects in an array.
func (f form) fieldsWithin() iter.Seq2[string, capability.Constraint] {
	for f.Constraint != nil {
		f = *f.Constraint
	}
	return func(yield func(string, capability.Constraint) bool) {
		for _, name := range slices.Sorted(maps.Keys(f.Fields)) {
			c, err := capability.ParseConstraint(f.Fields[name].text)
			if err == nil && !yield(name, c) {
				return
			}
		}
	}
}

// hasNoMinimum reports whether f has a range, and lets numbers be as low as they like.
func hasNoMinimum(f form) bool {
	switch f.Type {
	case "writlet:each":
		return hasNoMinimum(*f.Constraint)
	case "any":
		return slices.ContainsFunc(f.Constraints, hasNoMinimum)
	case "all":
		bounds := func(c form) bool { return !hasNoMinimum(c) && c.Type != "wildcard" && c.Type != "not_one_of" }
		return slices.ContainsFunc(f.Constraints, hasNoMinimum) && !slices.ContainsFunc(f.Constraints, bounds)
	}
	return f.Type == "range" && f.Min == nil
}

// isUnlisted reports whether f leaves the choice of a value to the agent.
func isUnlisted(f form) bool {
	if f.Constraint != nil {
		return isUnlisted(*f.Constraint)
	}
	return f.Type == "wildcard" || f.Type == "not_one_of" || f.Type == "writlet:length"
}

func hasAnyChar(f form) bool {
	var within func(*syntax.Regexp) bool
	within = func(tree *syntax.Regexp) bool {
		return tree.Op == syntax.OpAnyChar || tree.Op == syntax.OpAnyCharNotNL || slices.ContainsFunc(tree.Sub, within)
	}
	tree, err := syntax.Parse(f.Regex, syntax.Perl)
	return err == nil && within(tree)
}

func hasStar(f form) bool { return slices.Contains([]byte(f.Pattern), '*') }

// unsatisfiable judges only constraints for which the samples leave nothing out.
func unsatisfiable(c capability.Constraint) bool {
	const mostParts = 64 // each sample is tried against each
	parts := formOf(c).parts()
	decidable := len(parts) <= mostParts && !slices.ContainsFunc(parts, func(f form) bool {
		return !slices.Contains([]string{"exact", "one_of", "range", "all", "any"}, f.Type)
	})
	return decidable && sampler{}.firstAllowed(c, sampler{}.values(c), nil) == nil
}
