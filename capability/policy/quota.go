package policy

import (
	"go.yaml.in/yaml/v4"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/strictjson"
)

// several returns the elements of a list that may not be empty, or the one value that stands for it.
func (r *reader) several(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode && len(n.Content) == 0 {
		r.fail(n, "the list is empty; for no limit, leave the key out")
	}
	return elements(n)
}

func (r *reader) maxCalls(limits *capability.Limits, tool string, n *yaml.Node, section string) {
	for _, element := range r.several(n) {
		if element.Kind == yaml.MappingNode {
			r.quota(limits, capability.Quota{Tool: tool}, element, section, rateKeys)
			continue
		}
		*limits = limits.Intersect(capability.Budget(capability.CallsTo(tool), quantity(r, element, parseCount)).Limits)
	}
}

func (r *reader) sums(limits *capability.Limits, tool string, n *yaml.Node, section string) {
	if len(n.Content) == 0 {
		r.fail(n, "a sum names an argument, as in {amount: {max: 500}}, not %s", describe(n))
	}
	for arg, value := range r.pairs(n, section) {
		if value.Kind == yaml.ScalarNode {
			r.fail(arg, "the argument %.60q needs {max: ...}, not %s%s", arg.Value, describe(value), misplaced(arg.Value))
		}
		for _, element := range r.several(value) {
			r.quota(limits, capability.Quota{Tool: tool, Sum: arg.Value}, element, section+"."+arg.Value, sumKeys)
		}
	}
}

func (r *reader) quota(limits *capability.Limits, q capability.Quota, n *yaml.Node, section string, keys keySet) {
	hasMax := false
	for key, value := range r.fields(n, section, keys) {
		switch {
		case key == "max" && q.Sum == "":
			q.Max = float64(quantity(r, value, parseCount))
		case key == "max":
			q.Max = r.number(value)
		case key == "per":
			q.Per = quantity(r, value, parseDuration)
		case key == "by":
			q.By = r.text(value)
		case key == "ask_above":
			if q.AskAbove = r.number(value); q.AskAbove == 0 {
				r.fail(value, `to ask about every call, write "ask: true" under the tool`)
			}
		}
		hasMax = hasMax || key == "max"
	}
	if !hasMax {
		r.fail(n, `a limit needs "max"`)
	}
	limits.Quotas = append(limits.Quotas, q)
	if err := capability.Limit(q).Limits.Err(); err != nil {
		r.fail(n, "%w", err)
	}
}

func (r *reader) toolAsk(limits *capability.Limits, tool string, n *yaml.Node, section string) {
	if n.Kind == yaml.ScalarNode {
		if r.flag(n) {
			limits.Ask = append(limits.Ask, tool)
		}
		return
	}
	for _, element := range r.several(n) {
		c := capability.Condition{Tool: tool}
		for _, value := range r.fields(element, section, askKeys) {
			c.Unless = r.args(value, section+".unless")
		}
		limits.AskUnless = append(limits.AskUnless, c)
		if err := capability.AskUnless(tool, c.Unless).Limits.Err(); err != nil {
			r.fail(element, "%w", err)
		}
	}
}

func (r *reader) number(n *yaml.Node) float64 {
	value, ok := strictjson.Number(strictjson.Value(n.Value))
	if !ok || !isPlain(n) || !jsonNumber().MatchString(n.Value) {
		r.fail(n, "expected a number in plain digits, such as 500 or 19.99, not %s", describe(n))
	}
	return value
}
