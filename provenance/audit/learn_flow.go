package audit

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
)

// keepFlow restates the tokens' labels and vouchers, as far as they bear on what was learnt.
// Of several labels with one name, it keeps the latest.
func (l *learner) keepFlow(req *capability.Request, learnt capability.Scope) {
	isGone := func(tool string) bool {
		_, granted := learnt.Args(tool)
		return !granted || slices.Contains(req.Without, tool)
	}
	latest := map[string]capability.FlowRule{}
	for _, r := range l.roots {
		rules, vouchers := r.scope.Flow()
		for _, rule := range rules {
			latest[rule.Name] = rule
		}
		for _, v := range vouchers {
			if !isGone(v.Tool) && !slices.Contains(req.Vouch, v) {
				req.Vouch = append(req.Vouch, v)
			} else if isGone(v.Tool) {
				l.note("that %.80q vouches for the kind %q, since it was not used", v.Tool, v.Kind)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		rule := latest[name]
		from := rule.From
		from.Files, from.Tools = nil, slices.DeleteFunc(slices.Clone(from.Tools), isGone)
		for _, root := range rule.From.Files { // each is taken for a folder, so none needs its slash
			p, _ := splitRoot(root)
			from.Files = append(from.Files, l.spelling(p, false))
		}
		if !from.Except && !from.AnyTool && !from.AnyNet && len(from.Files)+len(from.Tools)+len(from.Net) == 0 {
			l.note("the label %q, since no tool that brings it was used", name)
			continue
		}
		then := l.thenOf(rule.Then, isGone)
		req.Flow = append(req.Flow, capability.Label{Name: name, From: from, Then: then, Deny: rule.Deny})
	}
}

func splitRoot(root string) (p string, isDir bool) {
	if root == "/" {
		return root, true
	}
	return strings.CutSuffix(root, "/")
}

// thenOf returns a label's scope as a policy would have it, less the tools and effects that are gone.
func (l *learner) thenOf(scope capability.Scope, isGone func(name string) bool) capability.Request {
	kept := map[string]capability.Args{}
	for _, name := range slices.DeleteFunc(scope.Names(), isGone) {
		kept[name], _ = scope.Args(name)
	}
	scope, _ = capability.NewScope(kept) // part of a valid scope
	e := scope.Effects()
	then := capability.Request{
		AnyProgram: e.AnyProgram, Programs: e.Programs, Sockets: e.Sockets, Publish: e.Publish,
		Net: e.Net, Secrets: e.Secrets, Tools: kept,
	}
	for _, name := range scope.Names() {
		isBuiltin := slices.Contains(builtin.Names(), name)
		if _, isRemoved := kept[name][builtin.Removed]; isBuiltin && isRemoved {
			then.Without = append(then.Without, name)
			delete(then.Tools, name)
		} else if !isBuiltin && strings.HasPrefix(name, capability.Reserved) { // an effect
			delete(then.Tools, name)
		}
	}
	for _, root := range e.Write.Roots() {
		list := &then.Edit
		if e.Delete.Contains(splitRoot(root)) {
			list = &then.Write
		}
		*list = append(*list, l.spelling(splitRoot(root)))
	}
	for _, root := range e.Delete.Roots() {
		if text := l.spelling(splitRoot(root)); !slices.Contains(then.Write, text) {
			then.Write = append(then.Write, text)
		}
	}
	for _, exception := range e.Write.Exceptions() {
		then.ReadOnly = append(then.ReadOnly, l.patternOf(exception))
	}
	return then
}

// hasVouched reports whether what a constraint allows depends on the conversation.
func hasVouched(c capability.Constraint) bool {
	text, _ := c.MarshalJSON() // it came from a scope
	return bytes.Contains(text, []byte(`"constraint_type":"writlet:vouched"`))
}
