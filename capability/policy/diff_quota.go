package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
)

func (c *comparison) quotas() {
	for _, was := range c.base.Limits.Quotas {
		name, tool := "sum", builtin.ShortName(was.Tool)
		if was.Sum == "" {
			name = "max_calls"
		}
		var isCapped, isAsked bool
		now := "no such limit"
		for _, q := range c.wide.Limits.Quotas {
			if q.Tool != was.Tool || q.Sum != was.Sum {
				continue
			}
			now = "now " + q.String()
			if q.By == was.By && (q.Per == 0 || was.Per != 0 && q.Per >= was.Per) {
				isCapped = isCapped || q.Max <= was.Max
				isAsked = isAsked || q.Max <= was.AskAbove || q.AskAbove != 0 && q.AskAbove <= was.AskAbove
			}
		}
		switch {
		case !grants(c.wide.Scope, was.Tool):
		case !isCapped:
			c.add(Change{Name: name, Detail: fmt.Sprintf("%q: more than %v (%s)", tool, was, now)})
		case was.AskAbove != 0 && !isAsked && !slices.Contains(c.wide.Limits.Ask, was.Tool):
			c.add(Change{Name: "ask", Detail: fmt.Sprintf("%q: more without an approval than %v (%s)", tool, was, now)})
		}
	}
}

func (a Authority) conditionsOn(tool string) []capability.Condition {
	isOther := func(c capability.Condition) bool { return c.Tool != tool }
	if on := slices.DeleteFunc(slices.Clone(a.Limits.AskUnless), isOther); len(on) > 0 {
		return on
	}
	return nil
}

func (c *comparison) conditions() {
	for _, was := range c.base.Limits.AskUnless {
		if !grants(c.wide.Scope, was.Tool) || slices.Contains(c.wide.Limits.Ask, was.Tool) {
			continue
		}
		held := unasked(was)
		now := c.wide.conditionsOn(was.Tool)
		if slices.ContainsFunc(now, func(n capability.Condition) bool { return held.Subsumes(unasked(n)) == nil }) {
			continue
		}
		detail := fmt.Sprintf("%q without an approval, beyond %v", builtin.ShortName(was.Tool), was.Unless)
		c.add(Change{Name: "ask", Detail: detail, Possible: now != nil})
	}
}

// unasked returns the scope of the calls that a condition lets through.
func unasked(c capability.Condition) capability.Scope {
	args := capability.AnyArgs()
	maps.Copy(args, c.Unless)
	s, _ := capability.NewScope(map[string]capability.Args{c.Tool: args}) // one that is not sound lets none through
	return s
}
