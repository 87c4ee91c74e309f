package capability_test

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

// racing says that the race detector is on. Tests that use one goroutine gain
// nothing from it and run ten times slower, so the largest then do less.
var racing = func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}()

// TestMain makes the properties repeatable. To explore, pass -rapid.seed=0 and
// a larger -rapid.checks.
func TestMain(m *testing.M) {
	checks := "1000"
	if racing {
		checks = "150"
	}
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": checks, "rapid.nofailfile": "true"} {
		must(0, flag.Set(name, value))
	}
	os.Exit(m.Run())
}

// often checks a property, and that at least one in seven of its cases were telling.
func often(t *testing.T, property func(*rapid.T) (telling bool)) {
	t.Helper()
	cases, telling := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		if cases++; property(t) {
			telling++
		}
	})
	if t.Logf("%d of %d cases were telling", telling, cases); telling*7 < cases {
		t.Error("the generators are too sparse for this property")
	}
}

func TestChecksAgreeWithTheOracle(t *testing.T) {
	often(t, func(t *rapid.T) (allowed bool) {
		p := drawPair(t)
		scope := p.parent.scope()
		for _, probe := range p.probes {
			err := probe.check(scope)
			if (err == nil) != probe.oracle(p.parent) || err != nil && !errors.Is(err, capability.ErrDenied) {
				t.Fatalf("%v on %s: %v", p.parent, probe.text, err)
			}
			allowed = allowed || err == nil
		}
		return allowed
	})
}

func TestAcceptedChildAllowsNoMore(t *testing.T) {
	often(t, func(t *rapid.T) (allowed bool) {
		p := drawPair(t)
		if p.parent.scope().Subsumes(p.child.scope()) != nil {
			return false
		}
		for _, probe := range p.probes {
			if probe.oracle(p.child) {
				if allowed = true; !probe.oracle(p.parent) {
					t.Fatalf("%v accepts %v, which allows %s", p.parent, p.child, probe.text)
				}
			}
		}
		return allowed && p.parent.String() != p.child.String()
	})
}

// dependsOnSetting reports the one case here in which Intersect may allow less.
func (p pair) dependsOnSetting() bool {
	text := p.parent.String() + p.child.String()
	return (strings.Contains(text, `"exact"`) || strings.Contains(text, `"one_of"`) ||
		strings.Contains(text, `"claim"`)) &&
		(strings.Contains(text, `"method"`) || strings.Contains(text, `"unless"`))
}

func TestIntersectionIsExact(t *testing.T) {
	often(t, func(t *rapid.T) (allowed bool) {
		p := drawPair(t)
		if pick(t, true, false) {
			p.parent, p.child = p.child, p.parent
		}
		both := p.parent.scope().Intersect(p.child.scope())
		signed := modelOf(both)
		signed.scope() // it is well formed
		for _, probe := range p.probes {
			got, want := probe.oracle(signed), probe.oracle(p.parent) && probe.oracle(p.child)
			if got != (probe.check(both) == nil) || got != want && (got || !p.dependsOnSetting()) {
				t.Fatalf("%v and %v gave %v, which is wrong about %s", p.parent, p.child, signed, probe.text)
			}
			allowed = allowed || got
		}
		return allowed
	})
}

// checkNarrowed requires that got allows exactly what both scopes do, and all
// that the child asked for unless a path exception stands in the way.
func (p pair) checkNarrowed(t *rapid.T, got capability.Scope) (allowed bool) {
	signed := modelOf(got)
	for _, probe := range p.probes {
		asked, held := probe.oracle(p.child), probe.oracle(p.parent)
		if probe.oracle(signed) != (asked && held) || asked && !probe.oracle(withoutExceptions(p.parent)) {
			t.Fatalf("%v, asked for %v, gave %v, which is wrong about %s", p.parent, p.child, signed, probe.text)
		}
		allowed = allowed || asked && held
	}
	return allowed
}

func withoutExceptions(m model) model {
	out := model{}
	for tool, args := range m {
		out[tool] = modelArgs{}
		for name, n := range args {
			n.Exceptions = nil
			if n.Fields != nil {
				n.Fields = withoutExceptions(model{"": n.Fields})[""]
			}
			if n.Constraint != nil {
				n.Constraint = new(withoutExceptions(model{"": {"": *n.Constraint}})[""][""])
			}
			out[tool][name] = n
		}
	}
	return out
}

func TestNarrowGivesWhatWasAsked(t *testing.T) {
	often(t, func(t *rapid.T) bool {
		p := drawPair(t)
		parent, want := p.parent.scope(), p.child.scope()
		got, err := parent.Narrow(want)
		if err != nil {
			if parent.Subsumes(want) == nil || !errors.Is(err, capability.ErrDenied) {
				t.Fatalf("%v, asked for %v: %v", p.parent, p.child, err)
			}
			return false
		}
		if err := parent.Subsumes(modelOf(got).scope()); err != nil {
			t.Fatalf("%v, asked for %v, gave %v: %v", p.parent, p.child, modelOf(got), err)
		}
		return p.checkNarrowed(t, got)
	})
}

func TestWhatAttenuateSignsVerifies(t *testing.T) {
	issuer, holder, worker := delegation.GenerateKey(), delegation.GenerateKey(), delegation.GenerateKey()
	verifier := must(delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{issuer.Anchor()}}))
	often(t, func(t *rapid.T) bool {
		p := drawPair(t)
		root := must(delegation.Issue(issuer, holder.Public(), delegation.Terms{Identity: identity, Scope: p.parent.scope()}))
		chain, err := delegation.Attenuate(root, holder, worker.Public(), delegation.Terms{Scope: p.child.scope()})
		if _, narrowErr := p.parent.scope().Narrow(p.child.scope()); (err == nil) != (narrowErr == nil) {
			t.Fatalf("%v, asked for %v: Attenuate gave %v, and Narrow %v", p.parent, p.child, err, narrowErr)
		} else if err != nil {
			return false
		}
		grant, err := verifier.Hold(t.Context(), must(delegation.ParseChain([]byte(chain.String()))), worker)
		if err != nil {
			t.Fatalf("%v, asked for %v: %v", p.parent, p.child, err)
		}
		p.checkNarrowed(t, grant.Links()[1].Scope)
		return p.checkNarrowed(t, grant.Scope())
	})
}

func TestEncodingKeepsTheMeaning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawPair(t)
		scope := p.parent.scope()
		grants := map[string]capability.Args{}
		for _, name := range scope.Names() {
			grants[name], _ = scope.Args(name)
		}
		text := must(scope.MarshalJSON())
		for _, again := range []capability.Scope{must(capability.ParseScope(text)), must(capability.NewScope(grants))} {
			if !bytes.Equal(text, must(again.MarshalJSON())) || scope.Subsumes(must(again.Bind(identity))) != nil {
				t.Fatalf("%s came back as %v", text, modelOf(again))
			}
		}
		signed := modelOf(scope)
		for _, probe := range p.probes {
			if probe.oracle(signed) != probe.oracle(p.parent) {
				t.Fatalf("%v was written as %v, which differs on %s", p.parent, signed, probe.text)
			}
		}
	})
}

func TestCoversKeepsItsPromises(t *testing.T) {
	often(t, func(t *rapid.T) (promised bool) {
		n := drawType(t, "writlet:path_set", 0)
		set, dir := must(capability.NewPathSet(n.Roots, n.Exceptions...)), pick(t, append([]string{"/", "/aa", "/aa"}, paths...)...)
		coverage := set.Covers(dir)
		if coverage == capability.Partial {
			return false
		}
		want := coverage == capability.Whole
		right := n.holdsPath(dir, true) == want
		for _, path := range pathsBeneath(strings.TrimSuffix(dir, "/"), 3) {
			right = right && n.holdsPath(path, true) == want && n.holdsPath(path, false) == want
		}
		if !right {
			t.Fatalf("%v: Covers(%q) = %v", model{"set": {"path": n}}, dir, coverage)
		}
		return want || n.holdsPath(dir, true) != node{Roots: n.Roots}.holdsPath(dir, true)
	})
}

// granted is the scope for a request whose paths are already absolute.
func granted(r *capability.Request) capability.Scope {
	writable := slices.Concat(r.Edit, r.Write)
	return must(capability.Effects{
		Read: must(capability.NewPathSet(r.Read)), Write: must(capability.NewPathSet(writable)), Delete: must(capability.NewPathSet(r.Write)),
		Programs: r.Programs, Env: r.Env, Net: r.Net, Secrets: r.Secrets,
	}.Scope(r.Tools))
}

func TestMissingGrantWouldPass(t *testing.T) {
	often(t, func(t *rapid.T) bool {
		p := drawPair(t)
		probe := pick(t, p.probes...)
		denial, ok := errors.AsType[*capability.Denial](probe.check(p.parent.scope()))
		// Nobody is told to ask for what a claim refuses.
		if ok && denial.Missing == nil && strings.Contains(p.parent["tool"][denial.Arg].String(), "writlet:claim") {
			return false
		}
		if ok && (denial.Missing == nil || probe.check(granted(denial.Missing)) != nil) {
			t.Fatalf("%s is still refused after %v", probe.text, denial)
		}
		return ok
	})
}
