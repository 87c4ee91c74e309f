package policy

import (
	"fmt"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
)

// flow pairs labels by name: a conversation keeps them by that, so one that is renamed is shed.
func (c *comparison) flow() {
	held, heldVouchers := c.base.Scope.Flow()
	rules, vouchers := c.wide.Scope.Flow()
	for _, was := range held {
		least, isKept := []Change{{Detail: "all that it bars, since it is dropped"}}, false
		// A token's links can each have a rule of one name, and all of those bind.
		for _, now := range rules {
			if now.Name != was.Name {
				continue
			}
			if changes := loosened(was, now, c.wide.Scope); !isKept || len(changes) < len(least) {
				least, isKept = changes, true
			}
		}
		for _, change := range least {
			detail := fmt.Sprintf("%q: %s", was.Name, change.Detail)
			c.add(Change{Name: "flow", Detail: detail, Possible: change.Possible})
		}
	}
	for _, v := range vouchers {
		if !slices.Contains(heldVouchers, v) && grants(c.wide.Scope, v.Tool) {
			c.add(Change{Name: "vouch", Detail: fmt.Sprintf("%q from %q at %q", v.Kind, v.Tool, v.Path)})
		}
	}
}

// unlabelled returns the reads of a scope that are of was, and may not be of now.
func unlabelled(was, now capability.Source, scope capability.Scope) []Change {
	changes := slices.Concat(unlabelledFiles(was, now, scope), unlabelledNet(was, now, scope))
	for _, name := range scope.Names() {
		short := builtin.ShortName(name)
		switch e := (capability.Effect{Kind: capability.Kind(name)}); {
		case e.Kind == capability.EffectSocket || e.Kind == capability.EffectPublish:
			if was.HasEffect(e) && !now.HasEffect(e) {
				changes = append(changes, Change{Detail: short + " without the label"})
			}
		case !isEffect(name) && was.HasTool(name) && !now.HasTool(name):
			changes = append(changes, Change{Detail: fmt.Sprintf("calling %q without the label", short)})
		}
	}
	return changes
}

// loosened returns what now lets a scope do that was does not.
func loosened(was, now capability.FlowRule, scope capability.Scope) []Change {
	changes := unlabelled(was.From, now.From, scope)
	for _, name := range scope.Names() {
		if !isEffect(name) && was.Judges(name) && !now.Judges(name) {
			changes = append(changes, Change{Detail: "then " + builtin.ShortName(name) + ": calls with any arguments"})
		}
	}
	for _, change := range barred(was, now.Then, scope) {
		change.Detail = fmt.Sprintf("then %s: %s", change.Name, change.Detail)
		changes = append(changes, change)
	}
	if was.Deny && !now.Deny {
		changes = append(changes, Change{Detail: "with an approval, what it denied"})
	}
	return changes
}

// barred returns what wanted allows and a label does not, of the tools and effects that are granted.
func barred(rule capability.FlowRule, wanted, granted capability.Scope) []Change {
	c := &comparison{base: Authority{Scope: rule.Then}, wide: Authority{Scope: wanted}}
	c.scope(slices.DeleteFunc(wanted.Names(), func(name string) bool {
		isFree := name == string(capability.EffectRead) || name == string(capability.EffectEnv)
		return isFree || !grants(granted, name) || !isEffect(name) && !rule.Judges(name)
	}))
	return slices.DeleteFunc(c.changes, func(change Change) bool { return change.Name == "toolchains" }) // reads too
}

// labelsAll reports whether every read at or beneath a root is one of a source's.
func labelsAll(from capability.Source, root string) bool {
	p, _ := splitRoot(root)
	if from.Except {
		return overlaps([]string{root}, from.Files) == nil
	}
	return from.HasEffect(capability.Effect{Kind: capability.EffectRead, Target: p})
}

// overlaps returns the roots of what lies within both lists of roots.
func overlaps(a, b []string) []string {
	if roots := setOf(a).Intersect(setOf(b)).Roots(); len(roots) > 0 {
		return roots
	}
	return nil
}

func unlabelledFiles(was, now capability.Source, scope capability.Scope) (changes []Change) {
	suspects := scope.Effects().Read.Roots()
	if !was.Except {
		suspects = overlaps(suspects, was.Files)
	}
	if now.Except {
		suspects = overlaps(suspects, now.Files)
	}
	for _, root := range suspects {
		p, _ := splitRoot(root)
		if was.HasEffect(capability.Effect{Kind: capability.EffectRead, Target: p}) && !labelsAll(now, root) {
			changes = append(changes, Change{Detail: fmt.Sprintf("reading in %q without the label", root)})
		}
	}
	return changes
}

func unlabelledNet(was, now capability.Source, scope capability.Scope) []Change {
	hasAll := func(s capability.Source) bool { return s.Except != s.AnyNet && (s.AnyNet || len(s.Net) == 0) }
	hasNone := func(s capability.Source) bool { return s.Except == s.AnyNet && (s.AnyNet || len(s.Net) == 0) }
	granted := scope.Effects().Net
	switch {
	case !grants(scope, string(capability.EffectNet)), hasAll(now), hasNone(was):
		return nil
	case was.Except != now.Except || was.AnyNet || now.AnyNet:
	case was.Except && len(rulesBeyond(was.Net, now.Net)) == 0, !was.Except && len(without(was.Net, now.Net)) == 0:
		return nil
	}
	for _, e := range requestsWithin(scope, slices.Concat(was.Net, now.Net, granted)) {
		if was.HasEffect(e) && !now.HasEffect(e) {
			return []Change{{Detail: fmt.Sprintf("reaching %q without the label", e.Target)}}
		}
	}
	return []Change{{Detail: "reaching a host without the label", Possible: true}}
}

// requestsWithin returns those samples of the rules that a scope allows.
func requestsWithin(scope capability.Scope, rules []string) (all []capability.Effect) {
	for _, rule := range parseRules(rules) {
		for method, url := range requestSamples(rule) {
			e := capability.Effect{Kind: capability.EffectNet, Method: method, Target: url}
			if scope.CheckEffect(e) == nil {
				all = append(all, e)
			}
		}
	}
	return all
}
