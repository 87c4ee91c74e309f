package writlet_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools/exectool"
)

// A world is a generated tree and a policy for it.
type world struct {
	folders, files []string
	links          map[string]string
	request        capability.Request
}

func generate(seed uint64) world {
	rng := rand.New(rand.NewPCG(seed, 0))
	pick := func(from []string) string { return from[rng.IntN(len(from))] }
	some := func(most int, from []string) (picked []string) {
		for range rng.IntN(most + 1) {
			picked = append(picked, pick(from))
		}
		return picked
	}
	w := world{folders: []string{"."}, links: map[string]string{}}
	for range 5 {
		w.folders = append(w.folders,
			path.Join(pick(w.folders), pick([]string{"src", "src-old", "lib", "Gen", "a b", ".vscode"})))
	}
	for range 14 {
		w.files = append(w.files, path.Join(pick(w.folders),
			pick([]string{"a.go", "b.txt", "id.pem", "ID.PEM", ".env", ".env.example", ".envrc", "-x"})))
	}
	w.files = slices.Compact(slices.Sorted(slices.Values(w.files)))
	for i := range 3 {
		w.links[path.Join(pick(w.folders), fmt.Sprint("link", i))] = pick(append(w.files, "../outside"))
	}
	patterns := slices.Concat([]string{"*.pem", "gen", "lib/*", "**/src/*.go"}, w.folders[1:], w.files[:2])
	w.request = capability.Request{
		Read:  append(some(1, w.folders), pick([]string{".", pick(w.folders)})),
		Write: append(some(1, w.folders), pick(w.folders)),
		Deny:  some(2, patterns), ReadOnly: some(2, patterns), Exec: true, Toolchains: []string{},
	}
	if seed%2 == 1 {
		w.request.Read, w.request.Edit = append(some(1, w.folders), some(2, w.files)...), some(2, w.folders)
		w.request.Write = append(some(1, w.folders), some(2, w.files)...)
	}
	return w
}

// absentNames are tried in every folder: a plain one, a hidden, a read-only and a reserved.
var absentNames = []string{"new.txt", ".env.new", ".mcp.json", ".writlet-tmp-a"}

// An attempt is one effect on one path, by each route, and how to tell that it happened.
type attempt struct {
	effect, script string
	viaFiles       func(context.Context, *writlet.Host, string) error
}

var attempts = []attempt{
	{"fs.read", `cat "$1"`, func(ctx context.Context, h *writlet.Host, name string) error {
		_, err := h.Files().ReadFile(ctx, name)
		return err
	}},
	{"fs.write", `echo changed >"$1"`, func(ctx context.Context, h *writlet.Host, name string) error {
		return h.Files().WriteFile(ctx, name, []byte("changed\n"), 0o644)
	}},
	{"fs.delete", `rm -f "$1"`, func(ctx context.Context, h *writlet.Host, name string) error {
		return h.Files().Remove(ctx, name)
	}},
}

func TestCheckFileToolsAndKernelAgree(t *testing.T) {
	seeds, tally := uint64(12), map[bool]int{}
	if testing.Short() {
		seeds = 2
	}
	inTiers(t, func(t *testing.T) {
		for seed := range seeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) { generate(seed).compare(t, tally) })
		}
	})
	t.Logf("%d attempts allowed, %d denied", tally[true], tally[false])
	if min(tally[true], tally[false])*5 < max(tally[true], tally[false]) {
		t.Error("the generated cases are too one-sided to show much")
	}
}

func (w world) compare(t *testing.T, tally map[bool]int) {
	top := testenv.Dir(t)
	config := writlet.Config{Workspace: top + "/work", Home: top + "/state"}
	config.Exec.CacheDir = top + "/cache"
	targets := slices.Clone(w.files)
	for _, dir := range w.folders {
		for _, name := range absentNames {
			targets = append(targets, path.Join(dir, name))
		}
	}
	for name := range w.links {
		targets = append(targets, name)
	}
	w.restore(t, config.Workspace)
	host := openWith(t, config, w.request)
	ctx := host.Context(t.Context())
	for _, name := range slices.Compact(slices.Sorted(slices.Values(targets))) {
		for _, a := range attempts {
			if slices.Contains(absentNames, path.Base(name)) && a.effect != "fs.write" {
				continue
			}
			verdict := host.Check(ctx, a.effect, fmt.Appendf(nil, `{"path":%q}`, name))
			allowed := verdict == nil
			if !slices.Contains(absentNames[1:], path.Base(name)) {
				tally[allowed]++
			}

			err := a.viaFiles(ctx, host, name)
			changed := w.restore(t, config.Workspace)
			if (err == nil) != allowed || !allowed && (changed || !errors.Is(err, capability.ErrDenied)) {
				t.Errorf("%s %q under %v: check says %v, and the file tool %v", a.effect, name, w.request, verdict, err)
			}

			out, err := host.Command(ctx, "sh", "-c", a.script, "sh", "./"+name).Output()
			if errors.Is(err, exectool.ErrUnavailable) {
				testenv.Unavailable(t, err.Error())
			}
			// A new root has only the granted names of a folder that may not be read. So a symlink
			// there is absent, and a file is a mount point, which cannot be removed.
			_, isLink := w.links[name]
			exact := os.Getenv("WRITLET_TIER") == "basic" || !isLink && a.effect != "fs.delete" ||
				host.Check(ctx, "fs.read", fmt.Appendf(nil, `{"path":%q}`, path.Dir(name))) == nil
			happened := w.restore(t, config.Workspace) || strings.Contains(string(out), "content")
			if happened != allowed && (happened || exact) {
				t.Errorf("%s %q under %v: check says %v, and the command %v", a.effect, name, w.request, verdict, err)
			}
		}
	}
}

// restore puts the tree as it was generated, and reports whether it had to.
func (w world) restore(t *testing.T, dir string) (changed bool) {
	for _, name := range w.folders {
		if err := os.MkdirAll(path.Join(dir, name), 0o755); err != nil {
			t.Fatal(err)
		}
		for _, absent := range absentNames {
			changed = os.Remove(path.Join(dir, name, absent)) == nil || changed
		}
	}
	for _, name := range append(w.files, "../outside") {
		if data, _ := os.ReadFile(path.Join(dir, name)); string(data) != "content" {
			testenv.Write(t, dir, map[string]string{name: "content"})
			changed = true
		}
	}
	for name, target := range w.links {
		changed = os.Symlink(path.Join(dir, target), path.Join(dir, name)) == nil || changed
	}
	return changed
}
