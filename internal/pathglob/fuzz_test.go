package pathglob_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/writlet/writlet/internal/pathglob"
)

// matchesWhole backtracks over "**", and leaves each name to doublestar.
func matchesWhole(parts, names []string) bool {
	switch {
	case len(parts) == 0 || len(names) == 0:
		return len(parts) == len(names)
	case parts[0] == "**" && len(parts) > 1:
		return matchesWhole(parts[1:], names) || matchesWhole(parts, names[1:])
	}
	return doublestar.MatchUnvalidated(parts[0], names[0]) && matchesWhole(parts[1:], names[1:])
}

func depthByBacktracking(pattern string, names []string, isDir bool) (depth int) {
	pattern, dirOnly := strings.CutSuffix(pattern, "/")
	if !strings.Contains(pattern, "/") {
		pattern = "**/" + pattern
	}
	parts := strings.Split(strings.TrimPrefix(pattern, "/"), "/")
	for n := 1; n <= len(names); n++ {
		if matchesWhole(parts, names[:n]) && (!dirOnly || isDir || n < len(names)) {
			depth = n
		}
	}
	return depth
}

// FuzzMatch compares matching with an oracle, and checks that no shortcut hides a match.
func FuzzMatch(f *testing.F) {
	f.Add("*.pem", "a/key.pem/inside", false)
	f.Add("**/.git/hooks", "a/.git/hooks/x", false)
	f.Add("/a/**/[!b-d]?/", "a/x/y/zé", true)
	f.Add(`\!a\[1]/**`, "!a[1]/b", false)
	f.Fuzz(func(t *testing.T, pattern, rel string, isDir bool) {
		names := strings.Split(rel, "/")
		if !fs.ValidPath(rel) || rel == "." || len(names) > 8 || len(rel) > 256 {
			return
		}
		itself, err := pathglob.Compile("/" + pathglob.Escape(rel))
		if depth, beneath := itself.Match(rel, isDir); err != nil || depth != len(names) || beneath {
			t.Fatalf("escaped, the path matches itself to depth %d: %v", depth, err)
		}
		g, err := pathglob.Compile(pattern)
		if err != nil {
			return
		}
		depth, _ := g.Match(rel, isDir)
		// doublestar has braces, and its own reading of two stars in a name.
		alike := !strings.ContainsAny(pattern, "{}") && !strings.Contains(strings.ReplaceAll("/"+pattern+"/", "/**/", "/"), "**")
		if alike && depth != depthByBacktracking(pattern, names, isDir) {
			t.Fatalf("matched to depth %d, want %d", depth, depthByBacktracking(pattern, names, isDir))
		}
		for n := range depth {
			if _, beneath := g.Match(strings.Join(names[:n], "/"), true); !beneath {
				t.Fatalf("it matches, though nothing beneath %q could", names[:n])
			}
		}
		if folded, err := pathglob.Compile(pathglob.Fold(pattern)); err == nil {
			if depth, _ := folded.Match(pathglob.Fold(rel), isDir); depth > 0 && folded.Needs()&^pathglob.PrefilterOf("/"+rel) != 0 {
				t.Fatal("the prefilter rules out a match")
			}
		}
	})
}
