package capability_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
)

func yielding(to capability.Facts) capability.Scope {
	set := must(capability.NewPathSet([]string{"/w/"}, capability.Exception{Base: "/", Pattern: "x", Yields: to}))
	return must(capability.Effects{Write: set}.Scope(nil))
}

func TestAnExceptionYieldsOnlyToItsFacts(t *testing.T) {
	const all = capability.FactMade | capability.FactKnown | capability.FactInert
	for yields := range all + 1 {
		scope := must(capability.ParseScope(must(json.Marshal(yielding(yields)))))
		for facts := range all + 1 {
			err := scope.CheckEffect(capability.Effect{Kind: capability.EffectWrite, Target: "/w/x/a", Facts: facts})
			if (err == nil) != (yields&facts != 0) {
				t.Errorf("yields %q, given %q: %v", yields, facts, err)
			}
			parent, child := yielding(yields).Effects().Write, yielding(facts).Effects().Write
			both := must(capability.Effects{Write: parent.Intersect(child)}.Scope(nil))
			err = both.CheckEffect(capability.Effect{Kind: capability.EffectWrite, Target: "/w/x", Facts: facts &^ yields})
			if err == nil {
				t.Errorf("%q narrowed by %q yields to more", yields, facts)
			}
			if err := yielding(yields).Subsumes(yielding(facts)); (err == nil) != (facts&^yields == 0) {
				t.Errorf("a parent that yields to %q, and a child to %q: %v", yields, facts, err)
			}
		}
	}
}

func TestUnknownFactsAndMembersAreRefused(t *testing.T) {
	text := string(must(json.Marshal(yielding(capability.FactMade))))
	for old, replacement := range map[string]string{`"made"`: `"made lucky"`, `"yields"`: `"gives"`} {
		if _, err := capability.ParseScope([]byte(strings.Replace(text, old, replacement, 1))); err == nil {
			t.Errorf("%s was accepted", replacement)
		}
	}
}
