package pathglob

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestThePrefilterRulesOutNoSpellingOfAName(t *testing.T) {
	piece := rapid.SampledFrom([]string{".", "k", "K", "\u212a", "s", "ſ", "İ", "é", "É", "@", "\u0301"})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOfN(piece, 1, 3).Draw(t, "pieces"), "")
		if g, err := Compile(Fold(name)); err == nil && g.Needs()&^PrefilterOf("/x/"+name) != 0 {
			t.Fatalf("%q is ruled out", name)
		}
	})
}
