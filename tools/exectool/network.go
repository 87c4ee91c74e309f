package exectool

import (
	"net"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/urlrule"
)

// bundleFile, in the private home, holds the certificates that commands trust
// when the proxy has to look inside their TLS.
const bundleFile = ".writlet-ca.pem"

// connect opens the command's port on the proxy, and returns the variables that
// lead there. It does so with no network grant too, so that denials name hosts;
// but with neither namespaces nor a supervisor, a port would be a way out.
func (r *run) connect() (env []string, err error) {
	r.disconnect()
	if !r.sandbox.hasNetwork {
		return nil, nil
	}
	if r.network, err = r.sandbox.loopback.Command(); err != nil {
		return nil, err
	}
	r.network.OnDenial = r.watches.denied
	return r.network.Env(path.Join(r.sandbox.basic.Home(), bundleFile)), nil
}

// disconnect returns the denials that the command met at the proxy.
func (r *run) disconnect() []*capability.Denial {
	denials := r.network.End()
	r.ofProxy, r.network = append(r.ofProxy, r.network.Notes()...), nil
	return denials
}

const notProxiedRule = "commands reach the network only through the proxy in HTTPS_PROXY, which this one did not use"

// What programs say when they try to connect by themselves, and not by the proxy.
var netPatterns = sync.OnceValue(func() (p struct{ refused, loopback, unresolved *regexp.Regexp }) {
	p.refused = regexp.MustCompile(`(?i)refused|(couldn't|could not|failed to) connect`)
	p.loopback = regexp.MustCompile(`(localhost|127\.0\.0\.1)(?::|[")]*,? port )(\d{1,5})\b`)
	p.unresolved = regexp.MustCompile(`(?i)(?:resolve host(?:name)?:?|translate host name|lookup|EAI_AGAIN|ENOTFOUND) ["']?([\w-]+(?:\.[\w-]+)+)`)
	return p
})

// explainHosts finds, in a failed command's output, the hosts that it tried to
// reach without the proxy, and so without the proxy's seeing a denial.
func (r *run) explainHosts(text string) (denials []*capability.Denial) {
	for line := range strings.Lines(text) {
		if len(line) > maxLine || len(denials) == maxDenials {
			continue
		}
		d := r.explainHost(line)
		if d != nil && !slices.ContainsFunc(denials, func(o *capability.Denial) bool { return o.Target == d.Target }) {
			denials = append(denials, d)
		}
	}
	return denials
}

func (r *run) explainHost(line string) *capability.Denial {
	d := &capability.Denial{Name: capability.EffectNet.String()}
	if m := netPatterns().loopback.FindStringSubmatch(line); m != nil && netPatterns().refused.MatchString(line) {
		d.Target = net.JoinHostPort(m[1], m[2])
		if r.sandbox.grantsHost(d.Target) || r.sandbox.publishes(m[2]) {
			return nil
		}
		if job := r.earlierServer(m[2]); job != "" {
			d.Rule = job + " serves it in an earlier sandbox, which has its own loopback; start that job again"
			return d
		}
		d.Rule = "commands have a loopback of their own, and this port of the host's is not granted"
		d.Missing = new(capability.Net(d.Target))
		if r.sandbox.isBare() {
			d.Rule = "this port is not granted; on this machine, a command's own server needs the gap named network"
		}
		return d
	}
	m := netPatterns().unresolved.FindStringSubmatch(line)
	if m == nil {
		return nil
	}
	d.Target, d.Rule = m[1], notProxiedRule
	if !r.sandbox.grantsHost(d.Target) {
		d.Rule, d.Missing = "it is not granted; also, "+d.Rule, new(capability.Net(d.Target))
	}
	return d
}

// grantsHost reports whether any request to a host, or host and port, is granted.
func (a *access) grantsHost(target string) bool {
	wanted, err := urlrule.Parse(target)
	return err != nil || slices.ContainsFunc(a.effects.Net, func(text string) bool {
		rule, err := urlrule.Parse(text)
		if wanted.Port == 0 {
			rule.Port = 0
		}
		_, overlaps := rule.Intersect(wanted)
		return err == nil && overlaps
	})
}
