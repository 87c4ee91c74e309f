package audit

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/pathglob"
)

// A root is the first link of a token: the policy that the work was done under.
type root struct {
	scope   capability.Scope
	effects capability.Effects
	limits  capability.Limits
	ttl     time.Duration
	key     [sha256.Size]byte // the same for the tokens of one policy
}

// concerns reports whether a token is this workspace's, or may be.
func (l *learner) concerns(c *chain) bool {
	if c.err != nil {
		return true
	}
	r, known := l.rootOf[c.links[0].ID]
	if !known {
		r = l.addRoot(c.links[0])
		l.rootOf[c.links[0].ID] = r
	}
	return r != nil
}

func (l *learner) addRoot(link delegation.Link) *root {
	r := &root{
		scope:   link.Scope,
		effects: link.Scope.Effects(),
		limits:  link.Limits,
		ttl:     link.Expires.Sub(link.IssuedAt),
	}
	always := builtin.Implied(capability.Effects{})
	if !slices.ContainsFunc(link.Scope.Names(), func(name string) bool { return !slices.Contains(always, name) }) {
		return r // it grants nothing, like that of "staged discard", so its lack of limits says nothing
	}
	overlaps := func(p string) bool { return atOrUnder(p, l.base) || atOrUnder(l.base, p) }
	if granted := r.effects.Read.Roots(); len(granted) > 0 && !slices.ContainsFunc(granted, overlaps) {
		return nil
	}
	scope, _ := r.scope.MarshalJSON() // it was read from JSON
	// A policy is for everyone, so its claims must not keep this token's values.
	rules, vouchers := r.scope.Flow()
	if unbound, err := capability.ParseScope(scope); err == nil {
		r.scope, _ = unbound.WithFlow(rules, vouchers) // they came from a scope
	}
	labels, _ := json.Marshal(rules) // as above
	r.key = sha256.Sum256(fmt.Append(scope, r.limits, r.ttl, string(labels), vouchers))
	if i := slices.IndexFunc(l.roots, func(other *root) bool { return other.key == r.key }); i >= 0 {
		return l.roots[i]
	}
	l.roots = append(l.roots, r)
	return r
}

// anyRoot reports whether one of the tokens passes a test, or none is known.
func (l *learner) anyRoot(test func(*root) bool) bool {
	return len(l.roots) == 0 || slices.ContainsFunc(l.roots, test)
}

// allows takes the log's word if it does not hold the token.
func (l *learner) allows(c *chain, u use) bool {
	if c.err != nil || c.leaf().Scope.CheckEffect(u.Effect) == nil {
		return true
	}
	toolchains := l.rootOf[c.links[0].ID].effects.ToolchainPaths
	return u.byCommand && u.Kind == capability.EffectRead && toolchains.Contains(u.Target, u.Dir)
}

// held reports whether a token had the whole folder, exceptions aside.
func (l *learner) held(kind capability.Kind, dir string) bool {
	return l.anyRoot(func(r *root) bool {
		set := map[capability.Kind]capability.PathSet{
			capability.EffectRead:   r.effects.Read,
			capability.EffectWrite:  r.effects.Write,
			capability.EffectDelete: r.effects.Delete,
		}[kind]
		holdsDir := func(p string) bool { return strings.HasSuffix(p, "/") && atOrUnder(p, dir) }
		return slices.ContainsFunc(set.Roots(), holdsDir)
	})
}

var changeKinds = []capability.Kind{capability.EffectWrite, capability.EffectDelete}

// keepExceptions restates the tokens' deny and readonly rules that bear on the
// learnt grants, or granting a folder would open what they closed.
func (l *learner) keepExceptions(req *capability.Request) {
	scope, err := policy.Resolve(capability.Request{Read: req.Read, Write: req.Write, Edit: req.Edit}, l.workspace)
	if err != nil {
		return // reconcile reports it
	}
	learnt := scope.Effects()
	seen := map[string]bool{}
	keep := func(list *[]string, held, granted capability.PathSet, origin capability.Origin, kinds []capability.Kind) {
		for _, e := range held.Exceptions() {
			pattern := l.patternOf(e)
			if e.Origin != origin || seen[string(origin)+pattern] {
				continue
			}
			seen[string(origin)+pattern] = true
			rest, _ := capability.NewPathSet(granted.Roots(), e) // both came from path sets
			// Another token may have had leave to use what this one had not.
			clashes := func(u use) bool { return granted.Contains(u.Target, u.Dir) && !rest.Contains(u.Target, u.Dir) }
			if len(rest.Exceptions()) > 0 && !slices.ContainsFunc(l.uses(kinds...), clashes) {
				*list = append(*list, pattern)
			}
		}
	}
	for _, r := range l.roots {
		keep(&req.Deny, r.effects.Read, learnt.Read, capability.FromDeny, fileKinds)
		keep(&req.ReadOnly, r.effects.Write, learnt.Write, capability.FromReadOnly, changeKinds)
	}
}

// patternOf returns an exception as a policy would have it.
func (l *learner) patternOf(e capability.Exception) string {
	switch {
	case e.Base == "/", e.Base == l.base && strings.Contains(e.Pattern, "/") && !strings.HasPrefix(e.Pattern, "**"):
		return e.Pattern
	case !strings.Contains(e.Pattern, "/"):
		return path.Join(pathglob.Escape(e.Base), "**", e.Pattern)
	default:
		return path.Join(pathglob.Escape(e.Base), e.Pattern)
	}
}

// keepLimits restates the loosest of the tokens' limits. A log cannot show how
// little would have been enough the next time.
func (l *learner) keepLimits(req *capability.Request, learnt capability.Scope) {
	if len(l.roots) == 0 {
		return
	}
	limits := l.roots[0].limits
	for _, r := range l.roots {
		req.TTL = max(req.TTL, r.ttl)
		limits = loosest(limits, r.limits)
	}
	if req.TTL == 24*time.Hour || req.TTL == delegation.MaxTTL {
		req.TTL = 0 // the library's default, or the command's
	}
	effects := learnt.Effects()
	for _, name := range builtin.Implied(effects) {
		l.keepBuiltin(req, name, limits)
	}
	limits.Ask = slices.DeleteFunc(limits.Ask, func(name string) bool {
		_, granted := learnt.Args(name)
		aboutSecrets := name == string(capability.EffectSecret) && len(effects.Secrets) > 0
		return slices.Contains(req.Without, name) || !granted && !aboutSecrets
	})
	maps.DeleteFunc(limits.Budgets, func(meter capability.Meter, _ int64) bool {
		name, isTool := strings.CutPrefix(string(meter), string(capability.CallsTo("")))
		_, named := req.Tools[name]
		return isTool && !named
	})
	isUnnamed := func(tool string) bool {
		_, named := req.Tools[tool]
		return !named
	}
	limits.Quotas = slices.DeleteFunc(limits.Quotas, func(q capability.Quota) bool { return isUnnamed(q.Tool) })
	limits.AskUnless = slices.DeleteFunc(limits.AskUnless,
		func(c capability.Condition) bool { return isUnnamed(c.Tool) })
	if _, runs := learnt.Args(string(capability.EffectExec)); !runs {
		limits.Timeout = 0
	}
	for _, r := range l.roots { // of several, the latest
		for name := range req.Tools {
			if digest, ok := r.limits.Pins[name]; ok {
				limits.Pins[name] = digest
			}
		}
	}
	req.Limits = limits
}

func loosest(a, b capability.Limits) capability.Limits {
	both := capability.Limits{Budgets: map[capability.Meter]int64{}, Pins: map[string]string{}}
	for meter, n := range a.Budgets {
		if other, ok := b.Budgets[meter]; ok {
			both.Budgets[meter] = max(n, other)
		}
	}
	// There is no loosest of two quotas or conditions, or of limits of two forms, so the later token's are kept.
	both.Ask = slices.DeleteFunc(slices.Clone(b.Ask), func(name string) bool { return !mayAsk(a, name) })
	for _, q := range a.Quotas {
		meter := capability.CallsTo(q.Tool)
		if n, ok := b.Budgets[meter]; ok && q.Sum == "" {
			both.Budgets[meter] = max(n, both.Budgets[meter])
		}
	}
	later := b.Intersect(capability.Limits{})
	both.Quotas, both.AskUnless = later.Quotas, later.AskUnless
	if a.Timeout != 0 && b.Timeout != 0 {
		both.Timeout = max(a.Timeout, b.Timeout)
	}
	return both
}

// mayAsk reports whether some call of a tool, or some effect, needs an approval.
func mayAsk(l capability.Limits, name string) bool {
	return slices.Contains(l.Ask, name) ||
		slices.ContainsFunc(l.AskUnless, func(c capability.Condition) bool { return c.Tool == name }) ||
		slices.ContainsFunc(l.Quotas, func(q capability.Quota) bool { return q.Tool == name && q.AskAbove != 0 })
}

// keepBuiltin removes or limits an implied tool as the tokens did. If they all
// constrained it, the latest decides.
func (l *learner) keepBuiltin(req *capability.Request, name string, limits capability.Limits) {
	held := l.heldArgs(name)
	isUnconstrained := func(args capability.Args) bool { return args.String() == capability.AnyArgs().String() }
	switch {
	case len(held) == 0:
		req.Without = append(req.Without, name)
	case !slices.ContainsFunc(held, isUnconstrained):
		req.Tools[name] = held[len(held)-1]
	case limits.Of(name) != nil:
		req.Tools[name] = nil
	}
}

func (l *learner) heldArgs(tool string) []capability.Args {
	var all []capability.Args
	for _, r := range l.roots {
		if args, ok := r.scope.Args(tool); ok {
			all = append(all, args)
		}
	}
	return all
}
