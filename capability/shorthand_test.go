package capability

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestTheListsThatTokensNameNeverChange(t *testing.T) {
	lists := listedDefaults()
	text := fmt.Sprintf("%q %q %q", mapped(lists.anywhere, func(e *exception) string {
		return fmt.Sprintf("%q %q %v", e.Pattern, e.Unless, e.Yields)
	}), lists.inHome, lists.system)
	if got := fmt.Sprintf("%x", sha256.Sum256([]byte(text))); got !=
		"5c10ab3ba739fe4558470b6fd7b04a97859c3eddf1e3bec77aa32b59952bb8ac" {
		t.Errorf("stored tokens would change their meaning; the digest is now %s", got)
	}
}

func spelt(s PathSet) []string {
	return newValueSet(append(mapped(s.Exceptions(), func(e Exception) string { return fmt.Sprintf("%#v", e) }), s.roots...))
}

func TestAShorthandSaysExactlyWhatItReplaces(t *testing.T) {
	lists := listedDefaults()
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 1))
		var exceptions []Exception
		for _, name := range lists.inHome {
			exceptions = append(exceptions, inHome([]string{"/home/a", `/home/\[b\]`}[r.IntN(9)/8], name))
		}
		exceptions = append(exceptions, mapped(lists.anywhere, (*exception).exported)...)
		exceptions = filter(exceptions, func(Exception) bool { return r.IntN(4) > 0 })
		exceptions[r.IntN(len(exceptions))].Unless = []string{"lifted"}
		exceptions[r.IntN(len(exceptions))].Origin = FromDeny
		set, err := NewPathSet(append(filter(lists.system, func(string) bool { return r.IntN(3) == 0 }), "/home/"), exceptions...)
		if err != nil {
			t.Fatal(err)
		}
		scope, _ := Effects{Write: set, AnyProgram: true, ToolchainPaths: set}.Scope(nil)
		short, _ := scope.MarshalToken()
		long, _ := scope.MarshalJSON()
		got, err := ParseScope(short)
		if err != nil || len(short) >= len(long) || !slices.Equal(spelt(got.Effects().Write), spelt(set)) ||
			!slices.Equal(spelt(got.Effects().ToolchainPaths), spelt(set)) {
			t.Fatalf("seed %d: %v: %s", seed, err, short)
		}
	}
}

func FuzzShorthand(f *testing.F) {
	f.Add(`{"v":1,"anywhere":"1f","in_home":"3","home":"/home/a","system":"a0"}`)
	f.Fuzz(func(t *testing.T, text string) {
		scope, err := ParseScope([]byte(`{"writlet:fs.read":{"path":` + pathsNaming(text) + "}}"))
		if err != nil {
			return
		}
		again, _ := scope.MarshalToken()
		if got, err := ParseScope(again); err != nil || got.Subsumes(scope) != nil || scope.Subsumes(got) != nil {
			t.Errorf("%v: %s", err, again)
		}
	})
}

func pathsNaming(text string) string {
	return `{"constraint_type":"writlet:path_set","roots":["/home/"],"defaults":` + text + "}"
}

func TestAShorthandThatIsNotUnderstoodIsRefused(t *testing.T) {
	for _, text := range []string{
		pathsNaming(`{"v":2,"anywhere":"1"}`), pathsNaming(`{"anywhere":"1"}`), pathsNaming(`{"v":1,"anywhere":"-1"}`),
		pathsNaming(`{"v":1,"anywhere":"1` + strings.Repeat("0", 12) + `"}`), pathsNaming(`{"v":1,"in_home":"1"}`),
		pathsNaming(`{"v":1,"more":"1"}`), pathsNaming(`{"v":1,"in_home":"1","home":"/` + strings.Repeat("a", 256) + `"}`),
		`{"constraint_type":"all","constraints":[` + pathsNaming(`{"v":1,"anywhere":"1"}`) + "]}",
	} {
		if _, err := ParseConstraint([]byte(text)); err == nil || !strings.Contains(err.Error(), "defaults") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
