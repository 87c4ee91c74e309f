package staged_test

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/fstool"
)

// A side is one way of working on a tree.
type side struct {
	*fixture
	ctx    context.Context
	runner *exectool.Runner
}

// act does one random thing, and returns what can be seen of it.
func (s side) act(r *rand.Rand) string {
	name := func() string {
		name := ""
		for range 1 + r.IntN(3) {
			name = path.Join(name, []string{"a", "a", "b", "a.b"}[r.IntN(4)])
		}
		return name
	}
	var err error
	switch a, b, n := name(), name(), r.IntN(8); n {
	case 0, 1:
		err = s.files.WriteFile(s.ctx, a, []byte(b), 0o640)
	case 2:
		err = s.files.MkdirAll(s.ctx, a, 0o750)
	case 3:
		err = s.files.RemoveAll(s.ctx, a)
	case 4:
		err = s.files.Remove(s.ctx, a)
	case 5:
		err = s.files.Rename(s.ctx, a, b)
	default:
		const list = "find . -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort; "
		script := "set +e; exec 2>/dev/null; " + list
		for range 5 {
			script += fmt.Sprintf([]string{
				"echo %[2]s >> %[1]s", "rm -rf %[1]s", "mkdir -p %[1]s", "rm -rf %[1]s; mkdir -p %[1]s/%[2]s", "ln -sfT %[2]s %[1]s",
				"chmod 700 %[1]s", "test -f %[1]s && test ! -L %[1]s && mv -T %[1]s %[2]s",
			}[r.IntN(7)], name(), name()) + "; "
		}
		return script + s.passes(s.ctx, s.runner, script+"true")
	}
	return fmt.Sprint(err == nil)
}

// view is the tree as the file tools show it.
func (s side) view(dir string, tree stagetest.Tree) stagetest.Tree {
	entries, err := s.files.ReadDir(s.ctx, dir)
	s.ok(err)
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		info, err := entry.Info()
		s.ok(err)
		var content []byte
		var target string
		switch entry.Type() {
		case fs.ModeDir:
			s.view(name, tree)
		case fs.ModeSymlink:
			target, err = s.files.Readlink(s.ctx, name)
		default:
			content, err = s.files.ReadFile(s.ctx, name)
		}
		s.ok(err)
		tree[name] = fmt.Sprint(info.Mode(), " ", string(content), target)
	}
	return tree
}

// The oracle is the same work done on real files.
func TestRandomWorkComesOutAsItWouldUnstaged(t *testing.T) {
	files := map[string]string{"a/a/a": "1", "a/a/b": "2", "a/b": "3", "a.b/a/b": "4", "b": "5"}
	for seed := range uint64(3) {
		plain, held, counting := setUp(t, files), setUp(t, files), setUp(t, files)
		plain.files, counting.files = fstool.New(plain.Guard), fstool.New(counting.Guard)
		oracle := side{plain, plain.Context(capability.Write("."), runs), plain.direct}
		sides := []side{
			{held, held.Context(capability.Write("."), runs), held.staged},
			{counting, counting.Context(capability.Write("."), runs, counted), counting.direct},
		}
		for i := range uint64(30) {
			want := oracle.act(rand.New(rand.NewPCG(seed, i)))
			tree := stagetest.Read(t, plain.work)
			for n, s := range sides {
				got := s.act(rand.New(rand.NewPCG(seed, i)))
				if diff := cmp.Diff(want, got) + cmp.Diff(tree, s.view(".", stagetest.Tree{})); diff != "" {
					t.Fatalf("seed %d, step %d, side %d: %s\n%s", seed, i, n, want, diff)
				}
			}
			if held.intact(); i%10 == 9 {
				held.ok(held.stage.Apply(t.Context(), nil))
				tree.Expect(t, held.work)
				held.old = tree
			}
		}
	}
}
