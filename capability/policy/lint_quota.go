package policy

import (
	"maps"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
)

func (l *linter) checkQuotas() {
	for _, q := range l.req.Limits.Quotas {
		section := toolItem(q.Tool).section + "." + builtin.ShortName(q.Tool)
		at := item{section, "max_calls"}
		if q.Sum != "" {
			at = item{section + ".sum", q.Sum}
		}
		args := l.req.Tools[q.Tool]
		c, isNamed := args[q.Sum]
		switch {
		case q.Max == 0:
			l.report(at, ruleTooTight, SeverityWarning, "for no limit, leave the key out", "a limit of 0 refuses every call")
		case q.Sum != "" && !isNamed && !isOpen(args):
			l.report(at, ruleContradiction, SeverityError, "correct the name, or list it under args",
				"%.80q must be given to be added up, and may not be, so every call is refused", q.Sum)
		case q.Sum != "" && c.IsOptional():
			l.report(at, ruleTooTight, SeverityWarning, `remove "optional"`,
				"%.80q is optional, but a call without it is refused, since it is added up", q.Sum)
		case q.By == "" && q.Per > l.lifetime():
			l.report(at, ruleNoEffect, SeverityWarning, `add "by: subject", or another claim, to count across tokens`,
				"each token has a total of its own, and ends after %s, before the window does", formatDuration(l.lifetime()))
		case q.By == "" && q.Per != 0:
			l.report(at, ruleNoEffect, SeverityNote, `add "by: subject", or another claim, to count across tokens`,
				"each token has a total of its own, so a new conversation starts afresh")
		case q.By != "" && q.Per == 0:
			l.report(at, ruleTooTight, SeverityNote, `add "per", unless that is meant`,
				"this total is kept for ever, and is never free again")
		}
	}
	for _, c := range l.req.Limits.AskUnless {
		args := l.req.Tools[c.Tool]
		for _, name := range slices.Sorted(maps.Keys(c.Unless)) {
			at := item{toolItem(c.Tool).section + "." + builtin.ShortName(c.Tool) + ".ask.unless", name}
			if _, isNamed := args[name]; !isNamed && !isOpen(args) {
				l.report(at, ruleNoMatch, SeverityWarning, "correct the name, or list it under args",
					"no call may have %.80q, so it cannot tell which need an approval", name)
			} else if anyAmong(wordsOf(name), amountWords) && hasNoMinimum(formOf(c.Unless[name])) && !l.hasFloor(c.Tool, name) {
				l.report(at, ruleOpenArguments, SeverityWarning, "give a min, such as 0",
					"%.80q has no lower bound, so a negative one needs no approval", name)
			}
		}
	}
}

// hasFloor reports whether another rule keeps an argument from being as low as it likes.
func (l *linter) hasFloor(tool, arg string) bool {
	c, isNamed := l.req.Tools[tool][arg]
	isSummed := slices.ContainsFunc(l.req.Limits.Quotas, func(q capability.Quota) bool { return q.Tool == tool && q.Sum == arg })
	return isSummed || isNamed && !isUnlisted(formOf(c)) && !hasNoMinimum(formOf(c))
}
