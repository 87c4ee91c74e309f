package writlet_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

// Each answer is compared with what the call then does, on a tree that earlier calls have changed.
func TestCheckAndTheFileToolsAgree(t *testing.T) {
	parts := []string{"a", "a", "b", "b", "new", "in", "out", "gone", "..", ".env", ".git", "k.pem", ".writlet-tmp-a"}
	outcomes := map[string]int{}
	for seed := range uint64(8) {
		rng := rand.New(rand.NewPCG(seed, 0))
		name := func() string {
			names := make([]string, 1+rng.IntN(3))
			for i := range names {
				names[i] = parts[rng.IntN(len(parts))]
			}
			return strings.Join(names, "/") + []string{"", "", "", "/"}[rng.IntN(4)]
		}
		c := scratch(t, map[string]string{"w/a/a": "", "w/a/b/k.pem": "", "w/b/a/b": "", "w/b/.env": "", "other/a": ""})
		c.Workspace, c.Staged = filepath.Join(c.Workspace, "w"), seed%4 == 3
		for symlink, target := range map[string]string{"in": "a/b", "a/in": "../b", "out": "../other", "b/gone": "../new"} {
			if err := os.Symlink(target, filepath.Join(c.Workspace, symlink)); err != nil {
				t.Fatal(err)
			}
		}
		writable := []string{".", "a/", "b/", "new/new/"}[seed/2]
		w := openWith(t, c, capability.Read("."), capability.Write(writable), capability.Deny("*.pem"),
			capability.ReadOnly("new/b/a"))
		ctx, files := w.Context(t.Context()), w.Files()
		builtins := map[string]*tools.Tool{}
		for _, tool := range w.Builtins() {
			builtins[tool.Name()] = tool
		}
		compare := func(what string, args map[string]any, do func(args []byte) error) {
			text, _ := json.Marshal(args)
			answer := w.Check(ctx, what, text)
			err := do(text)
			denied := errors.Is(err, capability.ErrDenied)
			if errors.Is(answer, capability.ErrDenied) != denied {
				t.Fatalf("seed %d: %s %s: Check says %v, and the call %v", seed, what, text, answer, err)
			}
			outcomes[fmt.Sprint(what, " denied: ", denied)]++
		}
		call := func(tool string, args map[string]any) {
			compare(tool, args, func(args []byte) error {
				_, err := builtins[tool].Call(ctx, args)
				return err
			})
		}
		for range 25 {
			a, b, c := name(), name(), name()
			compare("fs.read", map[string]any{"path": a}, func([]byte) error {
				_, err := files.ReadFile(ctx, a)
				return err
			})
			compare("fs.write", map[string]any{"path": b}, func([]byte) error { return files.WriteFile(ctx, b, nil, 0o644) })
			compare("fs.delete", map[string]any{"path": c}, func([]byte) error { return files.Remove(ctx, c) })
			call("write_file", map[string]any{"path": name(), "content": ""})
			call("delete_file", map[string]any{"path": name(), "recursive": rng.IntN(4) == 0})
			call("move_file", map[string]any{"source": name(), "destination": name()})
		}
	}
	if len(outcomes) != 12 {
		t.Errorf("not every call was both allowed and denied: %v", outcomes)
	}
}
