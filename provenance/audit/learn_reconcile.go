package audit

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/pathglob"
)

// maxExceptions is about as many exceptions as leave room in a token.
const maxExceptions = 100

// reconcile holds the request to the log: it lifts the default protections from what
// was used, closes what was denied, and notes what is still not allowed.
func (l *learner) reconcile(req *capability.Request, toolchains capability.PathSet) (capability.Scope, error) {
	scope, err := policy.Resolve(*req, l.workspace)
	if err != nil {
		return scope, err
	}
	files := l.uses(fileKinds...)
	for _, u := range files {
		// Only a token can show that it was lifted then, and the file not merely tried.
		if len(l.roots) > 0 && !l.inToolchain(u, toolchains) && isProtected(scope, u.Effect) {
			req.Unprotect = append(req.Unprotect, pathglob.Escape(l.anchored(u.Target)))
		}
	}
	for _, d := range slices.SortedFunc(maps.Keys(l.denied), compareUses) {
		// One that was also allowed was refused for another reason, such as a budget.
		if scope.CheckEffect(d.Effect) == nil && !l.used[use{d.Effect, true}] && !l.used[use{d.Effect, false}] {
			l.keepDenied(req, d.Effect, files)
		}
	}
	for _, list := range []*[]string{&req.Unprotect, &req.Deny, &req.ReadOnly} {
		*list = slices.Compact(slices.Sorted(slices.Values(*list)))
	}
	if scope, err = policy.Resolve(*req, l.workspace); err == nil {
		l.noteLeftOut(scope, toolchains)
	}
	return scope, err
}

func isProtected(scope capability.Scope, e capability.Effect) bool {
	d, denied := errors.AsType[*capability.Denial](scope.CheckEffect(e))
	return denied && d.Missing != nil && len(d.Missing.Unprotect) > 0
}

// anchored names one place, where a bare name would match at any depth.
func (l *learner) anchored(p string) string {
	if path.Dir(p) == l.base {
		return p
	}
	return l.spelling(p, false)
}

// What a pattern cannot hold as it is becomes "?".
var asPattern = strings.NewReplacer(
	`\`, "?", "{", "?", "\ufffd", "?",
	"*", `\*`, "?", `\?`, "[", `\[`, "!", `\!`, " ", "[ ]",
)

// keepDenied takes a denied path out of a folder that was granted for its neighbours.
func (l *learner) keepDenied(req *capability.Request, e capability.Effect, files []use) {
	list := &req.ReadOnly
	if e.Kind == capability.EffectRead {
		list = &req.Deny
	}
	needed := slices.ContainsFunc(files, func(u use) bool {
		wouldBind := e.Kind == capability.EffectRead || u.Kind != capability.EffectRead
		return wouldBind && atOrUnder(strings.ToLower(e.Target), strings.ToLower(u.Target))
	})
	pattern := asPattern.Replace(string([]rune(l.anchored(e.Target))))
	_, err := policy.Format(capability.Deny(pattern))
	if err != nil || needed || !slices.Contains(fileKinds, e.Kind) || len(*list) >= maxExceptions {
		l.note("how to keep refusing %v %.300q: what was used takes it in", e.Kind, e.Target)
		return
	}
	*list = append(*list, pattern)
}

func (l *learner) noteLeftOut(scope capability.Scope, toolchains capability.PathSet) {
	for u := range l.used {
		if u.Kind == capability.EffectRead && u.byCommand {
			exists, _ := lookAt(u.Target)
			if !exists || u.Dir || l.inToolchain(u, toolchains) || strings.Contains(u.Target, "/__pycache__/") {
				continue
			}
		}
		if scope.CheckEffect(u.Effect) != nil {
			l.note("%v %.300q, which a policy cannot name here, or which has since changed", u.Kind, u.Target)
		}
	}
}
