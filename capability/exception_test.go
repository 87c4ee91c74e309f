package capability_test

import (
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"
	"pgregory.net/rapid"

	"github.com/writlet/writlet/capability"
)

func TestExceptionsIgnoreHowAccentsAreEncoded(t *testing.T) {
	forms := []norm.Form{norm.NFC, norm.NFD}
	for _, c := range []struct{ base, pattern, path string }{
		{"/", "données", "/w/données/a"},
		{"/", "DONNÉES", "/w/données"},
		{"/été", "/a", "/ÉTÉ/a"},
		{"/", "donn?es", "/données"},
		{"/", "donn[éè]es", "/données"},
		{"/", "donn[à-ü]es", "/données"},
		{"/", "donn[!a-z]es", "/données"},
		{"/", "dé*/**/*é", "/début/a/clé"},
		{"/", "İzmir", "/İzmir"},
		{"/", "??", "/한글"},
		{"/", "ガイド", "/ガイド"},
	} {
		for _, written := range forms {
			e := capability.Exception{Base: written.String(c.base), Pattern: written.String(c.pattern)}
			set, err := capability.NewPathSet([]string{"/"}, e)
			if err != nil && written == norm.NFD && strings.Contains(c.pattern, "-ü") {
				continue // decomposed, the range runs backwards
			}
			for _, stored := range forms {
				path := stored.String(c.path)
				beneath := must(capability.NewPathSet([]string{path + "/"}))
				held := must(set, err).Contains(path, false) || set.Intersect(beneath).Contains(path, true)
				if held || set.Covers(path) != capability.None {
					t.Errorf("%+q does not take out %+q", e, path)
				}
			}
		}
	}
}

func TestNormalisingOnlyDeniesMore(t *testing.T) {
	for _, c := range []struct {
		pattern, unless, path string
		held                  bool
	}{
		{"cafe*", "x", "/cafe\u0301", false},
		{"cafe?", "x", "/cafe\u0301", false},
		{"caf\u00e9", "x", "/cafe", true},
		{"caf[\u00e9]", "x", "/cafe", true},
		{"*", "caf\u00e9", "/caf\u00e9", true},
		{"*", "caf\u00e9", "/cafe\u0301", false},
		{"caf\u00e9", "cafe\u0301", "/cafe\u0301", true},
	} {
		e := capability.Exception{Base: "/", Pattern: c.pattern, Unless: []string{c.unless}}
		if must(capability.NewPathSet([]string{"/"}, e)).Contains(c.path, false) != c.held {
			t.Errorf("%+q, on %+q: want %t", e, c.path, c.held)
		}
	}
}

func TestAnExceptionTakesOutEverySpellingOfItsName(t *testing.T) {
	letters := []string{
		"a", "K", "\u212a", "e", "é", "É", "\u0301", "\u0323", "İ", "\u0307", "ᾳ", "\u0345", "한", "\u212b",
	}
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(someOf(t, 2, letters...), "")
		spell := func() string { return pick(t, name, norm.NFC.String(name), norm.NFD.String(name)) }
		e := capability.Exception{Base: "/" + spell(), Pattern: spell()}
		path := "/" + spell() + "/" + spell()
		if must(capability.NewPathSet([]string{"/"}, e)).Contains(path, false) {
			t.Fatalf("%+q does not take out %+q", e, path)
		}
	})
}
