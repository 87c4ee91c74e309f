package policy

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/urlrule"
)

func (l *linter) checkFlow() {
	rules, _ := l.scope.Flow()
	for i, rule := range rules { // which are in the request's order
		label := l.req.Flow[i]
		l.checkFrom(label, rule.From)
		l.checkThen(label, rule)
		l.checkVouched("flow."+label.Name+".then.", label.Then)
	}
	l.checkVouched("", l.req)
}

func (l *linter) checkFrom(label capability.Label, from capability.Source) {
	section, found := "flow."+label.Name+".from", len(l.findings)
	if !from.Except {
		for i, root := range from.Files {
			l.checkFromFile(item{section + ".files", label.From.Files[i]}, root)
		}
		for _, host := range from.Net {
			if !l.reachesHost(host) && !l.mayResolveTo(host) {
				l.report(item{section + ".net", host}, ruleNoMatch, SeverityWarning, "name a host that is in net.allow",
					"%.120q is not granted, so it never brings the label", host)
			}
		}
	}
	mayResolve := !from.Except && slices.ContainsFunc(from.Net, l.mayResolveTo)
	if len(unlabelled(from, capability.Source{}, l.scope)) == 0 && len(l.findings) == found && !mayResolve {
		l.report(item{"flow." + label.Name, "from"}, ruleNoMatch, SeverityWarning, "name a read that is granted",
			"nothing that is granted brings the label %q", label.Name)
	}
}

// mayResolveTo reports whether a host that is granted may lead to this one.
func (l *linter) mayResolveTo(host string) bool {
	isLoopback := func(r urlrule.Rule) bool {
		addr, _ := netip.ParseAddr(r.Host)
		return addr.IsLoopback() || urlrule.IsLocalhost(r.Host)
	}
	source, _ := urlrule.Parse(host) // it was part of a valid rule
	addr, _ := netip.ParseAddr(source.Host)
	return slices.ContainsFunc(l.effects.Net, func(text string) bool {
		granted, _ := urlrule.Parse(text)
		if isLoopback(granted) {
			return isLoopback(source) && (source.Port == 0 || slices.Contains(granted.Ports(), source.Port))
		}
		_, err := netip.ParseAddr(granted.Host)
		return err != nil && addr.IsValid() && urlrule.IsPublic(addr)
	})
}

// reachesHost reads a host as a source does, which is more widely than a grant.
func (l *linter) reachesHost(host string) bool {
	alone := capability.FlowRule{Name: "alone", From: capability.Source{Net: []string{host}}}
	scope, _ := l.scope.WithFlow([]capability.FlowRule{alone}, nil) // it was part of a valid rule
	rules, _ := scope.Flow()
	requests := requestsWithin(l.scope, append([]string{host}, l.effects.Net...))
	return slices.ContainsFunc(requests, rules[0].From.HasEffect)
}

func (l *linter) checkFromFile(at item, root string) {
	p, _ := splitRoot(root)
	_, err := os.Lstat(disk.FromToken(p))
	if overlaps([]string{root}, l.effects.Read.Roots()) == nil {
		l.report(at, ruleNoMatch, SeverityWarning, "name a path that can be read",
			"%.200q is not granted, so it never brings the label", at.name)
	} else if meant := l.nearMiss(p); disk.IsAbsent(err) && meant != "" {
		l.report(at, ruleNoMatch, SeverityWarning, fmt.Sprintf("did you mean %q?", meant),
			"%.200q does not exist, so it brings no label yet", at.name)
	}
}

func (l *linter) checkThen(label capability.Label, rule capability.FlowRule) {
	section, then := "flow."+label.Name+".then.", label.Then
	notGranted := func(within, name string) {
		l.report(item{section + within, name}, ruleNoEffect, SeverityWarning, `correct it, or grant it too`,
			"%.200q is not granted, and a label only takes away", name)
	}
	for within, names := range map[string][]string{"files.write": then.Write, "files.edit": then.Edit} {
		for _, name := range distinct(names) {
			root, _ := l.Root(name) // issue has resolved it
			written := overlaps([]string{root}, l.effects.Write.Roots())
			if written == nil {
				notGranted(within, name)
			} else if slices.ContainsFunc(written, func(root string) bool { return !labelsAll(rule.From, root) }) {
				l.report(item{section + within, name}, ruleStoredData, SeverityWarning, `add it to "from"`,
					"what is written to %.200q under the label %q can be read without it", name, label.Name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(then.Tools)) {
		if at := toolItem(name); !grants(l.scope, name) {
			notGranted(at.section, at.name)
		}
	}
	for _, text := range distinct(then.Net) {
		wanted := parseRules([]string{text})[0]
		if !slices.ContainsFunc(parseRules(l.effects.Net), func(held urlrule.Rule) bool {
			_, overlap := held.Intersect(wanted)
			return overlap
		}) {
			notGranted("net.allow", text)
		}
	}
	for within, names := range map[string][]string{
		"secrets":      without(slices.Sorted(maps.Keys(then.Secrets)), slices.Collect(maps.Keys(l.effects.Secrets))),
		"exec.publish": without(then.Publish, l.effects.Publish),
	} {
		for _, name := range names {
			notGranted(within, name)
		}
	}
	if exec := string(capability.EffectExec); grants(rule.Then, exec) && !grants(l.scope, exec) {
		notGranted("exec", "programs")
	}
	if len(barred(rule, l.scope, l.scope)) == 0 {
		l.report(item{"flow." + label.Name, "then"}, ruleNoEffect, SeverityWarning, "leave out what must not follow",
			"the label %q allows all that is granted, so it changes nothing", label.Name)
	}
}

// checkVouched looks at the constraints of a request, whose sections begin with prefix.
func (l *linter) checkVouched(prefix string, req capability.Request) {
	check := func(tool, key string, args capability.Args) {
		for _, arg := range slices.Sorted(maps.Keys(args)) {
			owner := toolItem(tool)
			at := item{prefix + owner.section + "." + owner.name + key, arg}
			for _, f := range formOf(args[arg]).parts() {
				isOfKind := func(v capability.Voucher) bool { return v.Kind == f.Kind }
				if f.Type == "writlet:links" {
					l.report(at, ruleHeuristic, SeverityNote, "where that matters, ask, or allow no free text",
						"the links in %.80q are found by a heuristic, which a disguised one can pass", arg)
				} else if f.Type == "writlet:vouched" && !slices.ContainsFunc(l.req.Vouch, isOfKind) {
					l.report(at, ruleNoMatch, SeverityNote, `list the kind under "vouch", unless the host gives them`,
						"no path vouches for the kind %q, so only values from the host pass", f.Kind)
				}
			}
		}
	}
	for _, tool := range slices.Sorted(maps.Keys(req.Tools)) {
		check(tool, ".args", req.Tools[tool])
	}
	for _, c := range req.Limits.AskUnless {
		check(c.Tool, ".ask.unless", c.Unless)
	}
}
