package fstool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/tools"
)

// A world is a random tree, and a random token for it.
type world struct {
	*fixture
	*rand.Rand
	ctx context.Context
}

func (w *world) pick(from ...string) string { return from[w.IntN(len(from))] }

func (w *world) name(extra ...string) string {
	parts := make([]string, 1+w.IntN(3))
	for i := range parts {
		parts[i] = w.pick(append(extra, "a", "a", "a", "b", "b", "ab", "k.pem", ".env", ".git", "hooks")...)
	}
	return strings.Join(parts, "/")
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{fixture: setUp(t, nil), Rand: rand.New(rand.NewPCG(seed, 0))}
	root := func() string { return w.pick("./", "a/", "b/", "a/b/", "ab/", w.name()+"/", w.name()) }
	pattern := func() string { return w.pick("*.pem", "/b", "a/b", "a/*/a", "ab") }
	w.ctx = w.Context(capability.Read(root()), capability.Edit(root()), capability.Write(root(), root()), capability.Deny(pattern()), capability.ReadOnly(pattern()))
	for i := range 40 {
		at, err := disk.Resolve(disk.From(w.ws, w.name()))
		path := at.Path
		if err != nil || !strings.HasPrefix(path, w.top) || os.MkdirAll(filepath.Dir(path), 0o755) != nil {
			continue
		}
		switch w.IntN(4) { // a name that is taken stays as it is
		case 0:
			_ = os.Mkdir(path, 0o755)
		case 1:
			_ = os.Symlink(w.pick("", "../", w.ws+"/")+w.name(), path)
		default:
			_ = os.WriteFile(path, fmt.Append(nil, i), 0o644)
		}
	}
	return w
}

func (w *world) allows(kind capability.Kind, path string, isDir bool) bool {
	effect := capability.Effect{Kind: kind, Target: disk.ToToken(path), Dir: isDir}
	return w.Guard.Check(w.ctx, tools.Action{Effects: []tools.Effect{{Effect: effect}}}) == nil
}

// expect says whether the guard allows an effect on where name really leads,
// found by other code than that under test.
func (w *world) expect(kind capability.Kind, name string, follow bool) (allowed, known bool) {
	last := ""
	if !follow && filepath.Base(name) != ".." {
		name, last = filepath.Split(name)
	}
	at, err := disk.Resolve(disk.From(w.ws, name))
	path := filepath.Join(at.Path, last)
	info, statErr := os.Lstat(path)
	return w.allows(kind, path, statErr == nil && info.IsDir()), err == nil
}

func TestFilesAndTheGuardAgree(t *testing.T) {
	outcomes := map[bool]int{}
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			for range 40 {
				name := w.pick("", "", w.ws+"/") + w.name("..", ".")
				w.checkReads(name)
				for _, c := range []struct {
					op     operation
					kind   capability.Kind
					follow bool
				}{
					{followingOps["ReadFile"], capability.EffectRead, true},
					{followingOps["ReadDir"], capability.EffectRead, true},
					{followingOps["Stat"], capability.EffectRead, true},
					{keepingOps["Lstat"], capability.EffectRead, false},
					{followingOps["WriteFile"], capability.EffectWrite, true},
					{keepingOps["Remove"], capability.EffectDelete, false},
				}[:4+w.IntN(3)] {
					allowed, known := w.expect(c.kind, name, c.follow)
					if err := c.op(w.Files, w.ctx, name); known && allowed == errors.Is(err, capability.ErrDenied) {
						t.Errorf("%v %q: the guard allows it: %t, but got %v", c.kind, name, allowed, err)
					}
					outcomes[allowed]++
				}
			}
		})
	}
	if outcomes[true] < 500 || outcomes[false] < 500 {
		t.Errorf("too one-sided to show agreement: %v", outcomes)
	}
}

// checkReads compares what is granted with what the kernel gives for the name.
func (w *world) checkReads(name string) {
	if allowed, _ := w.expect(capability.EffectRead, name, true); !allowed {
		return
	}
	full := w.ws + "/" + strings.TrimPrefix(name, w.ws)
	if data, err := os.ReadFile(full); err == nil {
		w.reads(w.ctx, name, string(data))
	}
	if entries, err := os.ReadDir(full); err == nil {
		var want []string
		for _, e := range entries {
			if allowed, _ := w.expect(capability.EffectRead, name+"/"+e.Name(), false); allowed {
				want = append(want, e.Name())
			}
		}
		same(w.t, w.lists(w.ctx, name), want)
	}
}

func TestTreesChangeOnlyAsTheGuardAllows(t *testing.T) {
	changes := 0
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			before := w.snapshot()
			for range 30 {
				from, to := w.pick(slices.Sorted(maps.Keys(before))...), w.name()
				var err error
				if w.IntN(4) == 0 {
					err = w.RemoveAll(w.ctx, from)
				} else {
					err = w.Rename(w.ctx, from, to)
				}
				after := w.snapshot()
				if err != nil {
					same(t, after, before)
				}
				changes += w.checkOnlyIn(before, after, capability.EffectDelete) + w.checkOnlyIn(after, before, capability.EffectWrite)
				before = after
			}
		})
	}
	if changes < 50 {
		t.Errorf("only %d changes were made", changes)
	}
}

// checkOnlyIn checks that the effect is allowed on all that a has and b lacks.
func (w *world) checkOnlyIn(a, b map[string]string, kind capability.Kind) (n int) {
	for name, content := range a {
		if other, ok := b[name]; !ok || other != content {
			if n++; !w.allows(kind, w.path(name), strings.HasSuffix(name, "/")) {
				w.t.Errorf("%v of %q happened, and is not allowed", kind, name)
			}
		}
	}
	return n
}
