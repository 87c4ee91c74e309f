package pathglob

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEachWayOfFoldingAgrees(t *testing.T) {
	piece := rapid.SampledFrom([]string{
		"/", "@", "A", "Z", "[", "z", "É", "ſ", "\u212a", "İ", "Ⱥ", "\xff",
		"J", "\u030c", "\u0301", strings.Repeat("aB", 200),
	})
	rapid.Check(t, func(t *rapid.T) {
		s := strings.Join(rapid.SliceOfN(piece, 0, 8).Draw(t, "pieces"), "")
		want := Folds{strings.Map(foldRune, s), Fold(s)}
		if inRoom := new(Room).FoldsOf(s); FoldsOf(s) != want || inRoom != want {
			t.Fatalf("%q folds to %q and %q, want %q", s, FoldsOf(s), inRoom, want)
		}
	})
}

func TestASketchRulesOutNoSpellingOfAName(t *testing.T) {
	piece := rapid.SampledFrom([]string{".", "k", "K", "\u212a", "s", "ſ", "İ", "é", "É", "@", "\u0301"})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOfN(piece, 1, 3).Draw(t, "pieces"), "")
		if g, err := Compile(Fold(name)); err == nil && g.Needs()&^SketchOf("/x/"+name) != 0 {
			t.Fatalf("%q is ruled out", name)
		}
	})
}
