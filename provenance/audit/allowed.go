package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/provenance"
)

// Longer text was cut by the log.
const (
	maxLoggedName   = 256
	maxLoggedTarget = 4096
)

// isTool tells a tool from an action that only has effects, which the log names
// in the same field. Writlet's own such actions are named after an effect.
func isTool(c *chain, r *provenance.Record) (tool, sure bool) {
	family, _, _ := strings.Cut(r.Tool, ".")
	own := len(r.Effects) > 0 && slices.Contains([]string{"fs", "exec", "net", "env", "secret", "staged"}, family)
	if len(r.Effects) == 0 || strings.HasPrefix(r.Tool, capability.Reserved) {
		return true, true
	}
	// A tool that a delegation left out is still a tool.
	if _, named := c.links[0].Scope.Args(r.Tool); named {
		return true, !own
	}
	return false, own
}

func checkTool(v *verdict, c *chain, r *provenance.Record) {
	if len(r.Tool) > maxLoggedName {
		beginsAlike := func(name string) bool { return strings.HasPrefix(name, r.Tool[:maxLoggedName]) }
		if !slices.ContainsFunc(c.leaf().Scope.Names(), beginsAlike) {
			v.fail(errors.New("its token has no such tool"))
		}
		v.lacks(gapCut)
		return
	}
	tool, sure := isTool(c, r)
	var err error
	if tool {
		err = checkArguments(v, c, r)
	}
	switch {
	case err != nil && sure:
		v.fail(err)
	case err != nil, !tool && !sure:
		v.lacks(gapName)
	case tool && (len(r.Withheld) > 0 || r.WithheldArgs != nil):
		v.lacks(gapArguments)
	}
}

func checkArguments(v *verdict, c *chain, r *provenance.Record) error {
	call, err := callOf(v, r)
	if err != nil {
		return err
	}
	for _, l := range slices.Backward(c.links) {
		scope, err := visibleScope(l.Scope, r)
		if err == nil {
			err = scope.Check(call)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// exactArgs leaves out the arguments that lost a credential. What is left of one
// is for reading: it is not the value that was checked.
func exactArgs(r *provenance.Record) []byte {
	if len(r.Withheld) == 0 {
		return r.Args
	}
	members, err := strictjson.Object(r.Args)
	if err != nil {
		return r.Args
	}
	for name := range r.Withheld {
		delete(members, name)
	}
	exact, err := json.Marshal(members) // which keeps every digit of a number
	if err != nil {
		return r.Args
	}
	return exact
}

// visibleScope drops the constraints on withheld values, so that the rest can
// still be checked.
func visibleScope(scope capability.Scope, r *provenance.Record) (capability.Scope, error) {
	if len(r.Withheld) == 0 && r.WithheldArgs == nil {
		return scope, nil
	}
	args, ok := scope.Args(r.Tool)
	if !ok {
		return scope, nil
	}
	_, open := args["*"]
	for name := range r.Withheld {
		if _, named := args[name]; !named && !open && len(name) <= maxLoggedName {
			return scope, fmt.Errorf("its token allows no argument %.64q", name)
		}
		if name != "*" {
			delete(args, name)
		}
	}
	// A constraint on a URL may depend on the method beside it.
	if _, ok := r.Withheld["method"]; ok || r.WithheldArgs != nil {
		args = capability.AnyArgs()
	}
	return capability.NewScope(map[string]capability.Args{r.Tool: args})
}

// checkEffects checks those of r. If they are a trace, a command had them, and it
// may read its toolchains too.
func checkEffects(v *verdict, c *chain, r *provenance.Record, isTrace bool) {
	var toolchains toolchainPaths
	if isTrace && len(r.Effects) > 0 {
		toolchains = toolchainsOf(c)
	}
	if r.More > 0 {
		v.lacks(gapCut)
	}
	for _, logged := range r.Effects {
		e := effectOf(logged)
		switch {
		case e.Kind == capability.EffectRead && toolchains.contain(e):
			continue
		case e.Kind == capability.EffectSecret:
			e.Host = intact(destination(logged, r.Effects))
		case e.Kind == capability.EffectNet && len(e.Target) > maxLoggedTarget:
			e.Target = intact(e.Target)
			v.lacks(gapCut)
		}
		for _, l := range slices.Backward(c.links) {
			if err := l.Scope.CheckEffect(e); err != nil {
				v.fail(err)
				return
			}
		}
	}
}

// toolchainPaths are what a token's commands may read outside its read grants.
// Within those, the grants and their exceptions decide alone, as in the sandbox.
type toolchainPaths struct{ paths, granted capability.PathSet }

func toolchainsOf(c *chain) toolchainPaths {
	scope := c.leaf().Scope
	for _, l := range c.links[:len(c.links)-1] {
		scope = scope.Intersect(l.Scope)
	}
	effects := scope.Effects()
	granted, err := capability.NewPathSet(effects.Read.Roots())
	if err != nil {
		return toolchainPaths{}
	}
	return toolchainPaths{effects.ToolchainPaths, granted}
}

func (t toolchainPaths) contain(e capability.Effect) bool {
	return t.paths.Contains(e.Target, e.Dir) && !t.granted.Contains(e.Target, e.Dir)
}

func effectOf(e provenance.Effect) capability.Effect {
	kind := capability.Kind(capability.Reserved + e.Name)
	effect := capability.Effect{Kind: kind, Target: e.Target, Dir: e.Dir, Method: e.Method}
	_ = effect.Facts.UnmarshalText([]byte(e.Facts)) // with one that is unknown it has none, and is judged strictly
	return effect
}

// hasEffect reports whether r has an effect of that kind.
func hasEffect(r *provenance.Record, kind capability.Kind) bool {
	return slices.ContainsFunc(r.Effects, func(e provenance.Effect) bool { return e.Name == kind.String() })
}

// intact returns the whole segments of a URL that the log may have cut. No path
// that long is ever allowed.
func intact(url string) string {
	if len(url) <= maxLoggedTarget {
		return url
	}
	return url[:strings.LastIndex(url[:maxLoggedTarget], "/")+1]
}

// destination returns where a secret went. The log has only the host beside the
// secret, and the whole URL beside the request that carried it.
func destination(secret provenance.Effect, all []provenance.Effect) string {
	for _, e := range all {
		if e.Name == capability.EffectNet.String() && e.Host == secret.Host {
			return e.Target
		}
	}
	return secret.Host
}

// reason leaves out of a denial the grant that would have passed.
func reason(err error) string {
	if d, ok := errors.AsType[*capability.Denial](err); ok {
		short := *d
		short.Missing = nil
		err = &short
	}
	return strings.TrimPrefix(err.Error(), "denied: ")
}
