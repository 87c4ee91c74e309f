//go:build unix

package toolchain

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestHowFarProjectsAreLookedFor(t *testing.T) {
	deep := map[string]string{"ws/a/b/c/pyproject.toml": "", "ws/a/b/c/d/pyproject.toml": ""}
	wide := map[string]string{}
	for n := 2; n <= 501; n++ { // the workspace is the first
		wide[fmt.Sprintf("ws/%03d/pyproject.toml", n)] = ""
	}
	for _, c := range []struct {
		files      map[string]string
		last, past string
	}{{deep, "ws/a/b/c", "ws/a/b/c/d"}, {wide, "ws/500", "ws/501"}} {
		m := newMachine(t, nil, c.files)
		found := Environments(m.path("ws"))
		if !slices.Contains(found, m.path(c.last+"/.venv")) || slices.Contains(found, m.path(c.past+"/.venv")) {
			t.Errorf("the search does not end at %s: it found %d", c.last, len(found))
		}
	}
}

func TestGitsFilesPastTheLimitAreNamed(t *testing.T) {
	m := newMachine(t, nil, map[string]string{"home/settings": "[user]\nname = A\n"})
	b := &builder{Host: m.host(), out: Setup{Omitted: map[string][]string{}}}
	c := &gitCopy{builder: b}
	for n := 1; n <= 65; n++ {
		settings := c.included(m.path("home/settings"), true)
		isNamed := strings.Contains(fmt.Sprint(b.out.Omitted), "first 64 files")
		if (len(settings) == 0) != (n > 64) || isNamed != (n > 64) {
			t.Fatalf("file %d gives %v, and leaves out %q", n, settings, b.out.Omitted)
		}
	}
}
