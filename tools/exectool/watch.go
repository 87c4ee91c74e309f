package exectool

import (
	"regexp"
	"slices"
	"sync"

	"github.com/writlet/writlet/capability"
)

// Watch is for a job that serves requests, and so has no result in which to explain one. It
// notes the connections that the job is refused, until stop is called and returns them. If the
// request failed, give stop its message: the hosts that were tried without the proxy are then
// added, from that and from what the job wrote to standard error meanwhile.
func (j *Job) Watch() (stop func(failure string) []*capability.Denial) {
	w := j.run.watches.add()
	return func(failure string) []*capability.Denial {
		j.run.watches.remove(w)
		if failure == "" || w.denials != nil {
			return w.denials
		}
		text := failure + "\n" + string(w.stderr.text())
		denials := j.run.explainHosts(text)
		if denials == nil && noRoute().MatchString(text) {
			denials = append(denials, &capability.Denial{Name: capability.EffectNet.String(), Rule: notProxiedRule})
		}
		return denials
	}
}

// noRoute is what programs say that connect by themselves, and do not name the host.
var noRoute = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)failure in name resolution|network is unreachable|ENETUNREACH|EAI_AGAIN`)
})

// watches are those that are open on one run.
type watches struct {
	mu   sync.Mutex
	open []*watch
}

type watch struct {
	denials []*capability.Denial
	stderr  excerpt
}

func (ws *watches) add() *watch {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := new(watch)
	ws.open = append(ws.open, w)
	return w
}

func (ws *watches) remove(w *watch) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.open = slices.DeleteFunc(ws.open, func(o *watch) bool { return o == w })
}

func (ws *watches) denied(d *capability.Denial) {
	same := func(o *capability.Denial) bool { return o.Target == d.Target && o.Rule == d.Rule }
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.open {
		if len(w.denials) < maxDenials && !slices.ContainsFunc(w.denials, same) {
			w.denials = append(w.denials, d)
		}
	}
}

// observe shows the command's output to its watches, and returns how much is within its limit.
func (r *run) observe(stream int, data []byte) int {
	if stream == 2 {
		r.watches.mu.Lock()
		for _, w := range r.watches.open {
			w.stderr.add(data, explainBytes)
		}
		r.watches.mu.Unlock()
	}
	return r.output.observe(stream, data)
}
