package policy

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/urlrule"
)

// Domains that are not public suffixes themselves, but have some beneath them.
var sharedDomains = []string{
	"amazonaws.com", "windows.net", "core.windows.net", "azure.com", "googleusercontent.com", "aliyuncs.com",
	"oraclecloud.com",
}

// The ports on which Docker and Kubernetes take orders.
var enginePorts = []uint16{2375, 2376, 6443, 10250}

// isShared reports whether anyone can get a name that a wildcard host covers.
func isShared(host string) bool {
	domain, wild := strings.CutPrefix(host, "*.")
	suffix, icann := publicsuffix.PublicSuffix("name." + domain)
	// A top-level domain that is not on the list, such as "internal", is private.
	isPublic := len(suffix) >= len(domain) && (icann || strings.Contains(suffix, "."))
	return wild && (isPublic || slices.Contains(sharedDomains, domain))
}

func isLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || urlrule.IsLocalhost(host)
}

func (l *linter) checkNet() {
	texts := distinct(l.req.Net)
	rules := parseRules(texts)
	for i, r := range rules {
		at := item{"net.allow", texts[i]}
		addr, _ := netip.ParseAddr(r.Host)
		switch {
		case r.Host == "*":
			l.checkOpenEgress(at)
		case isShared(r.Host):
			l.report(at, rulePublicSuffix, SeverityWarning, "name the hosts, or a domain with one owner",
				"anyone can have a host under %q, so data can be sent to anyone", r.Host)
		case addr.IsLinkLocalUnicast():
			l.report(at, ruleHostService, SeverityWarning, "remove it",
				"%q is link-local, where clouds hand out the machine's credentials", r.Host)
		case slices.Contains(enginePorts, r.Port):
			l.report(at, ruleHostService, SeverityWarning, "remove it",
				"port %d is a container engine's, which runs commands outside the sandbox", r.Port)
		case r.Port == 0 && isLoopback(r.Host):
			l.report(at, ruleTooTight, SeverityWarning, "give the service's port; a command's own servers need no rule",
				"%q allows only ports 80 and 443", at.name)
		default:
			l.checkShadowedRule(i, texts, rules)
		}
	}
}

func (l *linter) checkShadowedRule(i int, texts []string, rules []urlrule.Rule) {
	at, r := item{"net.allow", texts[i]}, rules[i]
	for j, other := range rules {
		if other == r && j >= i || !r.Within(rules[j:j+1]) {
			continue
		}
		if other.Method != r.Method || other.Path != r.Path {
			l.report(at, ruleShadowed, SeverityWarning, "rules add up; narrow or remove the other",
				"%q does not restrict anything: %q allows more", at.name, texts[j])
		} else {
			l.report(at, ruleShadowed, SeverityNote, "remove it", "%q adds nothing to %q", at.name, texts[j])
		}
		return
	}
}

// checkOpenEgress takes a folder of the workspace that is granted for writing to
// be the task's output, and all else that can be read to be worth keeping in.
func (l *linter) checkOpenEgress(at item) {
	var exposed []string
	for _, g := range l.grants {
		if !g.changes() || g.path == l.top() || !under(l.top(), g.path) {
			exposed = append(exposed, g.name)
		}
	}
	exposed = slices.Concat(exposed, l.req.Unprotect,
		slices.DeleteFunc(slices.Clone(l.req.Env), func(name string) bool { return !looksSecret(name) }))
	for _, name := range slices.Sorted(maps.Keys(l.req.Tools)) {
		if name == builtin.ShortName(name) {
			exposed = append(exposed, name)
		}
	}
	if len(exposed) == 0 {
		l.report(at, ruleOpenEgress, SeverityNote, "name the hosts, if they are known",
			"all that the agent is told can be sent to any host")
		return
	}
	l.report(at, ruleOpenEgress, SeverityWarning,
		"name the hosts, or give the reading and the browsing to separate tokens",
		"what is read from %s can be sent to any host, even in the address of a GET", quoted(exposed, 3))
}

func (l *linter) checkSecrets() {
	allowed := parseRules(l.req.Net)
	for _, name := range slices.Sorted(maps.Keys(l.req.Secrets)) {
		texts := distinct(l.req.Secrets[name])
		if len(texts) == 0 {
			l.report(item{"secrets", name}, ruleSecretHost, SeverityWarning, "list its hosts, or remove it",
				"%q has no hosts, so it is never sent", name)
		}
		for i, r := range parseRules(texts) {
			meets := func(other urlrule.Rule) bool { _, ok := r.Intersect(other); return ok }
			switch at := (item{"secrets." + name + ".hosts", texts[i]}); {
			case r.Host == "*" || isShared(r.Host):
				l.report(at, ruleSecretHost, SeverityError, "name the host that it belongs to",
					"the real value of %q can be sent to anyone's host, under %q", name, r.Host)
			case !slices.ContainsFunc(allowed, meets):
				l.report(at, ruleSecretHost, SeverityWarning, "add it to net.allow, or correct it",
					"%q is not in net.allow, so %q is never sent there", at.name, name)
			case r.Scheme == "http" && !isLoopback(r.Host):
				l.report(at, ruleSecretHost, SeverityWarning, "use https",
					"%q would cross the network unencrypted", name)
			}
		}
	}
}
