package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
)

const defaultTTL = 24 * time.Hour

// Authority is what [Diff] compares: a resolved policy, or a token.
type Authority struct {
	Scope capability.Scope
	// Limits, for a token, are those of all its links together.
	Limits capability.Limits
	// TTL is the whole lifetime. Zero means 24 hours.
	TTL time.Duration
	// Audience names the only verifiers that accept it. Nil means any.
	Audience []string
}

// Authority returns what a root token for the policy would hold.
func (p *Policy) Authority(workspace string) (Authority, error) {
	scope, err := p.Resolve(workspace)
	if err != nil {
		return Authority{}, err
	}
	return Authority{Scope: scope, Limits: p.Request().Limits, TTL: p.request.TTL}, nil
}

// A Change is something that one authority allows and another does not.
type Change struct {
	// Name is the effect, tool or limit, as people see it.
	Name string `json:"name"`
	// Detail says what is allowed. Paths and names in it are quoted.
	Detail string `json:"detail"`
	// Example passes the wider side and fails the other. It is nil for a limit, a label, a
	// toolchain and a whole built-in tool, and where none was found.
	Example *Call `json:"example,omitempty"`
	// Possible says that the change could be neither shown nor ruled out.
	Possible bool `json:"possible,omitempty"`
}

// A Call is an effect or a tool call, as "writlet check" takes it.
type Call struct {
	Name string          `json:"name"`
	Args json.RawMessage `json:"args"`
}

// Diff returns what after allows and before does not, and the reverse. A limit,
// protection or label that is dropped or loosened is a gain, and so is a new voucher.
//
// If nothing is gained, no call passes after and fails before. The converse does
// not hold: see [Change.Possible].
//
// A policy from [Load] protects its own file, so read two versions of one policy
// with [Parse].
func Diff(before, after Authority) (gained, lost []Change) {
	before.Scope = bound(before.Scope, after.Scope.Identity())
	after.Scope = bound(after.Scope, before.Scope.Identity())
	return beyond(before, after), beyond(after, before)
}

// bound gives a policy's scope the identity of what it is compared with, and
// "<NAME>" for each claim that is still unknown. A token's keeps its own.
func bound(s capability.Scope, other capability.Identity) capability.Scope {
	if !s.Identity().IsZero() {
		return s
	}
	id := capability.Identity{Subject: other.Subject, Claims: map[string]string{}, Conversation: other.Conversation}
	maps.Copy(id.Claims, other.Claims)
	for _, name := range s.Claims() {
		if name == capability.Subject {
			id.Subject = cmp.Or(id.Subject, "<"+name+">")
		} else {
			id.Claims[name] = cmp.Or(id.Claims[name], "<"+name+">")
		}
	}
	s, _ = s.Bind(id) // which has every claim
	return s
}

// A comparison collects what wide allows and base does not.
type comparison struct {
	base, wide Authority
	changes    []Change
}

func beyond(base, wide Authority) []Change {
	c := &comparison{base: base, wide: wide}
	c.scope(wide.Scope.Names())
	c.budgets()
	c.quotas()
	c.approvals()
	c.conditions()
	c.pins()
	c.times()
	c.audience()
	c.identity()
	c.flow()
	return c.changes
}

// scope compares some of the wide side's tools and effects.
func (c *comparison) scope(names []string) {
	base, wide := c.base, c.wide
	held := base.Scope.Effects()
	asked := wide.Scope.Effects()
	var builtins []string
	for _, name := range names {
		args, _ := wide.Scope.Args(name)
		_, had := base.Scope.Args(name)
		switch {
		case subsumed(base.Scope, name, args):
		case isEffect(name):
			c.effect(name, args, held, asked)
		case !had && name != builtin.ShortName(name):
			builtins = append(builtins, builtin.ShortName(name))
		default:
			c.tool(name, args)
		}
	}
	if len(builtins) > 0 {
		c.add(Change{Name: "builtins", Detail: "the built-in tools " + quoted(builtins, len(builtins))})
	}
}

func (c *comparison) add(change Change) { c.changes = append(c.changes, change) }

const secretPrefix = string(capability.EffectSecret) + ":"

func isEffect(name string) bool {
	return strings.HasPrefix(name, secretPrefix) ||
		name != builtin.ShortName(name) && slices.Contains(effectNames, builtin.ShortName(name))
}

func subsumed(s capability.Scope, name string, args capability.Args) bool {
	one, err := capability.NewScope(map[string]capability.Args{name: args})
	return err == nil && s.Subsumes(one) == nil
}

// grants reports whether a scope has a tool or effect, where "secret" is any secret.
func grants(s capability.Scope, name string) bool {
	if name == string(capability.EffectSecret) {
		return len(s.Effects().Secrets) > 0
	}
	_, ok := s.Args(name)
	return ok
}

var meteredEffects = map[capability.Meter]capability.Kind{
	capability.FilesDeleted: capability.EffectDelete,
	capability.BytesWritten: capability.EffectWrite,
	capability.BytesSent:    capability.EffectNet,
}

// budgets passes over one on something that is no longer granted.
func (c *comparison) budgets() {
	for _, meter := range slices.Sorted(maps.Keys(c.base.Limits.Budgets)) {
		was, name := c.base.Limits.Budgets[meter], string(meter)
		now, limited := c.wide.Limits.Budgets[meter]
		counted, isTool := strings.CutPrefix(name, string(capability.CallsTo("")))
		if isTool {
			name = "max_calls"
			if all, ok := c.wide.Limits.Budgets[capability.Calls]; ok && (!limited || all < now) {
				now, limited = all, true
			}
			for _, q := range c.wide.quotas(counted) {
				if q.Sum == "" && q.Per == 0 && (!limited || int64(q.Max) < now) {
					now, limited = int64(q.Max), true
				}
			}
		} else {
			counted = string(meteredEffects[meter])
		}
		if limited && now <= was || (isTool || counted != "") && !grants(c.wide.Scope, counted) {
			continue
		}
		detail := fmt.Sprintf("more than %d (no limit)", was)
		if limited {
			detail = fmt.Sprintf("more than %d (up to %d)", was, now)
		}
		if isTool {
			detail = fmt.Sprintf("%q: %s", builtin.ShortName(counted), detail)
		}
		c.add(Change{Name: name, Detail: detail})
	}
}

func (c *comparison) approvals() {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(c.base.Limits.Ask))) {
		kept := slices.Contains(c.wide.Limits.Ask, name) ||
			strings.HasPrefix(name, secretPrefix) && slices.Contains(c.wide.Limits.Ask, string(capability.EffectSecret))
		if !kept && grants(c.wide.Scope, name) {
			detail := fmt.Sprintf("%q without an approval", builtin.ShortName(name))
			if unless := c.wide.conditionsOn(name); unless != nil {
				detail += ", given " + unless[0].Unless.String()
			}
			c.add(Change{Name: "ask", Detail: detail})
		}
	}
}

// pins takes an empty one, which no definition matches, to allow nothing.
func (c *comparison) pins() {
	for _, tool := range slices.Sorted(maps.Keys(c.base.Limits.Pins)) {
		now, pinned := c.wide.Limits.Pins[tool]
		switch {
		case !grants(c.wide.Scope, tool):
		case !pinned:
			c.add(Change{Name: "pin", Detail: fmt.Sprintf("%q with no pin on its definition", tool)})
		case now != "" && now != c.base.Limits.Pins[tool]:
			c.add(Change{Name: "pin", Detail: fmt.Sprintf("%q with the definition %q", tool, now)})
		}
	}
}

func (c *comparison) times() {
	was := cmp.Or(c.base.TTL, defaultTTL)
	now := cmp.Or(c.wide.TTL, defaultTTL)
	if now > was {
		c.add(Change{Name: "ttl", Detail: fmt.Sprintf("longer than %s (%s)", formatDuration(was), formatDuration(now))})
	}
	was = c.base.Limits.Timeout
	now = min(now, cmp.Or(c.wide.Limits.Timeout, now))
	if was != 0 && now > was && grants(c.wide.Scope, string(capability.EffectExec)) {
		c.add(Change{
			Name: "timeout", Detail: fmt.Sprintf("longer than %s (up to %s)", formatDuration(was), formatDuration(now)),
		})
	}
}

func (c *comparison) audience() {
	if c.base.Audience == nil {
		return
	}
	if c.wide.Audience == nil {
		c.add(Change{Name: "audience", Detail: "use at any verifier"})
	} else if more := without(c.wide.Audience, c.base.Audience); len(more) > 0 {
		c.add(Change{Name: "audience", Detail: "use at " + quoted(more, len(more))})
	}
}

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return slices.Contains(others, s) })
}

// quoted lists up to most of the items, and counts the rest.
func quoted(items []string, most int) string {
	var shown []string
	for _, s := range items[:min(most, len(items))] {
		shown = append(shown, fmt.Sprintf("%.200q", s))
	}
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(items)-most)
	}
	return strings.Join(shown, ", ")
}
