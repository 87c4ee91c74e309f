package toolset

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/tools"
)

func (s *set) permissionsTool() *tools.Tool {
	return define(s, builtin.Permissions,
		"Show what you may do now: the workspace, files, programs, hosts, secrets and tools, "+
			"and what is left of each budget.",
		s.permissions, nil, tools.ReadOnly())
}

// A report is lines of the form "Label: items".
type report struct{ listing }

func (r *report) say(label string, items ...string) {
	if len(items) > 0 {
		r.add(label + ": " + some(items, 100))
	}
}

func (r *report) sayOrNothing(label string, items []string) {
	if len(items) == 0 {
		items = []string{"nothing"}
	}
	r.say(label, items...)
}

func (s *set) permissions(ctx context.Context, _ struct{}) (string, error) {
	effects, err := s.guard.Effects(ctx)
	if err != nil {
		return "", err
	}
	grant := tools.GrantFrom(ctx)
	left, err := grant.Remaining(ctx)
	if err != nil {
		return "", err
	}
	balances, err := grant.Balances(ctx)
	if err != nil {
		return "", err
	}
	labels, err := s.guard.Labels(ctx)
	if err != nil {
		return "", err
	}
	standIns, err := s.transport.StandIns(ctx)
	if err != nil {
		return "", err
	}
	r := &report{listing{most: maxListed}}
	r.identity(grant.Identity())
	r.say("Workspace", shown(s.guard.WorkspaceOf(ctx)))
	r.files(effects, s.guard.WorkspaceOf(ctx))
	r.programs(effects)
	r.sayOrNothing("Network", effects.Net)
	for _, name := range slices.Sorted(maps.Keys(effects.Secrets)) {
		use := "the host has no value for it"
		if standIn, ok := standIns[name]; ok {
			use = fmt.Sprintf("write %s in a header, for %s", standIn, strings.Join(effects.Secrets[name], ", "))
		}
		r.say("Secret "+name, use)
	}
	r.limits(grant, left, balances)
	r.tools(grant.Scope())
	r.labels(grant.Scope(), labels)
	return r.result("", "Try a call to learn of the rest."), nil
}

func (r *report) files(e capability.Effects, workspace string) {
	r.sayOrNothing("Read", rootsOf(workspace, e.Read))
	r.sayOrNothing("Create and change", rootsOf(workspace, e.Write))
	r.sayOrNothing("Delete", rootsOf(workspace, e.Delete))
	r.say("Denied inside those", exceptionsOf(workspace, e.Read, capability.FromDeny)...)
	r.say("Read-only inside those", exceptionsOf(workspace, e.Write, capability.FromReadOnly)...)
	if exceptionsOf(workspace, e.Read, capability.FromDefaults) != nil {
		r.say("Protected by default", "files of secrets such as .env are denied; "+
			"git's hooks and config, and agent, editor and shell settings, are read-only")
	}
}

func rootsOf(workspace string, paths capability.PathSet) (names []string) {
	for _, root := range paths.Roots() {
		name := strings.TrimSuffix(relativeTo(workspace, disk.FromToken(root)), "/")
		names = append(names, entryName(name, strings.HasSuffix(root, "/")))
	}
	return names
}

func exceptionsOf(workspace string, paths capability.PathSet, origin capability.Origin) (patterns []string) {
	for _, e := range paths.Exceptions() {
		if e.Origin != origin {
			continue
		}
		pattern := shown(e.Pattern)
		if base := relativeTo(workspace, disk.FromToken(e.Base)); base != "." && e.Base != "/" {
			pattern += " in " + shown(base)
		}
		patterns = append(patterns, pattern)
	}
	return patterns
}

func (r *report) programs(e capability.Effects) {
	if e.AnyProgram {
		e.Programs = []string{"any program"}
	}
	r.sayOrNothing("Run", e.Programs)
	r.say("Toolchains", e.Toolchains...)
	r.say("Host variables", e.Env...)
	r.say("Host sockets", e.Sockets...)
	r.say("Published ports", e.Publish...)
}

func (r *report) identity(id capability.Identity) {
	if id.Subject != "" {
		r.say("Subject", shown(id.Subject))
	}
	for _, name := range slices.Sorted(maps.Keys(id.Claims)) {
		r.say("Claim "+name, shown(id.Claims[name]))
	}
}

func (r *report) limits(grant *delegation.Grant, left delegation.Usage, balances []delegation.Balance) {
	// Those above may limit tools and secrets that this token lacks, and should not hear of.
	limits, links := limit.Within(grant.Limits(), grant.Scope()), grant.Links()
	var budgets, asks []string
	for _, meter := range slices.Sorted(maps.Keys(limits.Budgets)) {
		budgets = append(budgets, fmt.Sprintf("%s %d", short(string(meter)), left[meter]))
	}
	r.say("Budget left", budgets...)
	for _, b := range balances {
		if slices.Contains(limits.Quotas, b.Quota) {
			r.say("Limit on "+shown(short(b.Tool)), b.String()+"; "+b.Left+" is left")
		}
	}
	for _, name := range limits.Ask {
		asks = append(asks, short(name))
	}
	for _, c := range limits.AskUnless {
		asks = append(asks, short(c.Tool)+" unless "+c.Unless.String())
	}
	r.say("Needs the user's approval", asks...)
	if _, runs := grant.Scope().Args(string(capability.EffectExec)); runs && limits.Timeout > 0 {
		r.say("Longest command", limits.Timeout.String())
	}
	r.say("Expires in", time.Until(links[len(links)-1].Expires).Round(time.Second).String())
}

// labels shows only what the token itself holds of each "then": the rest is its parent's business.
func (r *report) labels(scope capability.Scope, causes map[string]string) {
	rules, _ := scope.Flow()
	for _, rule := range rules {
		when := "not set"
		if cause, isSet := causes[rule.Name]; isSet {
			when = "SET, by " + cmp.Or(cause, "an earlier read")
		}
		var free []string
		then := scope.Intersect(rule.Then)
		for _, name := range then.Names() {
			args, _ := then.Args(name)
			free = append(free, shown(short(name))+" "+args.String())
		}
		rest := map[bool]string{true: "is denied", false: "needs approval"}[rule.Deny]
		r.say("Label "+rule.Name, fmt.Sprintf("%s; once it is, all %s but %s",
			when, rest, strings.Join(append(free, "reading files"), "; ")))
	}
}

// tools leaves out the built-ins that take any arguments: the model has their list.
func (r *report) tools(scope capability.Scope) {
	for _, name := range scope.Names() {
		args, _ := scope.Args(name)
		limited := args.String() != capability.AnyArgs().String()
		switch {
		case strings.HasPrefix(name, capability.Reserved) && (!limited || !slices.Contains(builtin.Names(), name)):
		case limited:
			r.say("Tool "+shown(short(name)), args.String())
		default:
			r.say("Tool "+shown(name), "any arguments")
		}
	}
}

func short(name string) string { return strings.Replace(name, capability.Reserved, "", 1) }
