package pathglob

import (
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, rel string
		dir          bool
		depth        int
		beneath      bool
	}{
		{"*.pem", "a/b/key.pem", false, 3, true},
		{"*.pem", "key.pem/inside", false, 1, true},
		{"config/prod", "config/prod/db", false, 2, false},
		{"config/prod", "x/config/prod", false, 0, false},
		{"config/prod", "config", true, 0, true},
		{"/top", "a/top", false, 0, false},
		{"**/.git/hooks", "a/.git/hooks/x", false, 3, true},
		{"build/", "build", false, 0, true},
		{"build/", "build", true, 1, true},
		{"build/", "build/x", false, 1, true},
		{"a/**", "a", true, 0, true},
		{"a/**", "a/b/c", false, 2, false},
		{"[!a]x", "bx", false, 1, true},
		{"[!a]x", "ax", false, 0, true},
		{Escape("!a[1]*"), "!a[1]*", false, 1, true},
		{Escape("a[1]"), "a1", false, 0, true},
	} {
		g, err := Compile(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		if depth, beneath := g.Match(c.rel, c.dir); depth != c.depth || beneath != c.beneath {
			t.Errorf("%q on %q = %d, %v; want %d, %v", c.pattern, c.rel, depth, beneath, c.depth, c.beneath)
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	for _, pattern := range []string{"", "/", "!a", "a//b", "../a", "a/./b", "[a", `a\`, "\xff", strings.Repeat("a/", 70) + "a"} {
		if _, err := Compile(pattern); err == nil {
			t.Errorf("Compile(%q) succeeded", pattern)
		}
	}
}

func TestMatchAgreesWithDoublestar(t *testing.T) {
	part := rapid.SampledFrom([]string{"aa", "ab", "b", "a*", "*", "?b", "[ab]a", "**"})
	name := rapid.SampledFrom([]string{"aa", "ab", "b", "ba", "c"})
	rapid.Check(t, func(t *rapid.T) {
		parts := append(rapid.SliceOfN(part, 0, 3).Draw(t, "parts"), name.Draw(t, "last"))
		names := rapid.SliceOfN(name, 1, 5).Draw(t, "names")
		g, err := Compile("/" + strings.Join(parts, "/"))
		if err != nil {
			t.Fatal(err)
		}
		want := 0
		for n := 1; n <= len(names); n++ {
			if doublestar.MatchUnvalidated(strings.Join(parts, "/"), strings.Join(names[:n], "/")) {
				want = n
			}
		}
		rel := strings.Join(names, "/")
		if got, _ := g.Match(rel, false); got != want {
			t.Fatalf("depth %d, want %d", got, want)
		}
		if want > 0 && g.Needs()&^PrefilterOf("/"+strings.ToUpper(rel)) != 0 {
			t.Fatal("the prefilter rules out a match")
		}
	})
}

func TestBackwardRangesAreRefused(t *testing.T) {
	for pattern, refused := range map[string]bool{
		"[9-0]": true, "a/[a-cz-x]*": true, `[!b-\a]`: true, "[0-9]": false, "z-a*": false, `[z\-a]`: false, `\[z-a]*`: false, "[a]z-a": false,
	} {
		if _, err := Compile(pattern); (err != nil) != refused {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}
