package staged_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/fstool"
	"github.com/writlet/writlet/tools/staged"
)

var probe = sync.OnceValue(sandbox.Probe)

// runs asks for any program, and no toolchain.
var runs = capability.Request{Exec: true, Toolchains: []string{}}

// A fixture is a workspace with a stage, and tools both on it and not.
type fixture struct {
	*guardtest.Host
	t              testing.TB
	work           string
	old            stagetest.Tree
	store          *staged.Store
	stage          *staged.Stage
	files          *fstool.Files
	staged, direct *exectool.Runner
}

func setUp(t testing.TB, files map[string]string, adjust ...func(*tools.Config)) *fixture {
	t.Helper()
	dir := testenv.Dir(t)
	f := &fixture{t: t, work: dir + "/work"}
	f.ok(os.Mkdir(f.work, 0o755))
	testenv.Write(t, f.work, files)
	f.Host, f.old = guardtest.New(t, f.work, adjust...), stagetest.Read(t, f.work)
	var err error
	f.store, err = staged.Open(f.Guard, f.State+"/staged")
	f.ok(err)
	f.stage, err = f.store.New()
	f.ok(err)
	config := exectool.Config{CacheDir: dir + "/cache"}
	f.files, f.direct = fstool.NewStaged(f.Guard, f.stage), exectool.New(f.Guard, config)
	config.Stage = f.stage
	f.staged = exectool.New(f.Guard, config)
	t.Cleanup(func() { f.ok(errors.Join(f.direct.Close(), f.staged.Close(), f.stage.Close())) })
	return f
}

func (f *fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) is(err, want error) {
	f.t.Helper()
	if !errors.Is(err, want) {
		f.t.Fatalf("got %v, want %v", err, want)
	}
}

func (f *fixture) write(ctx context.Context, name, content string) {
	f.t.Helper()
	f.ok(f.files.WriteFile(ctx, name, []byte(content), 0o644))
}

func (f *fixture) intact() {
	f.t.Helper()
	f.old.Expect(f.t, f.work)
}

// holds checks the real tree's files, as "name=content", and its other names.
func (f *fixture) holds(want ...string) {
	f.t.Helper()
	tree := stagetest.Read(f.t, f.work)
	for _, item := range want {
		name, content, _ := strings.Cut(item, "=")
		if _, got, found := strings.Cut(tree[name], " "); !found || got != content {
			f.t.Errorf("%s is %q, want %q", name, tree[name], content)
		}
	}
	if len(tree) != len(want) {
		f.t.Errorf("the tree is %q, want %q", tree, want)
	}
}

func (f *fixture) left(ctx context.Context, meter capability.Meter, want int64) {
	f.t.Helper()
	if usage, err := tools.GrantFrom(ctx).Remaining(f.t.Context()); err != nil || usage[meter] != want {
		f.t.Errorf("%s left: %d, want %d (%v)", meter, usage[meter], want, err)
	}
}

func (f *fixture) shell(ctx context.Context, on *exectool.Runner, script string) *exectool.Cmd {
	if err := probe(); err != nil {
		testenv.Unavailable(f.t, err.Error())
	}
	cmd := on.Command(ctx, "sh", "-ec", script)
	cmd.Env = []string{"LC_ALL=C"}
	return cmd
}

func (f *fixture) passes(ctx context.Context, on *exectool.Runner, script string) string {
	f.t.Helper()
	out, err := f.shell(ctx, on, script).CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// pause runs first, and then holds the command until resume, when it runs second.
func (f *fixture) pause(ctx context.Context, on *exectool.Runner, first, second string) (resume func() error) {
	f.t.Helper()
	cmd := f.shell(ctx, on, first+"; echo; read _ || true; "+second)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	f.ok(errors.Join(inErr, outErr, cmd.Start()))
	_, err := out.Read(make([]byte, 1))
	f.ok(err)
	return func() error {
		_ = in.Close()
		return cmd.Wait()
	}
}

func many(n int) map[string]string {
	files := map[string]string{}
	for i := range n {
		files[fmt.Sprintf("data/%d/%d", i%10, i)] = fmt.Sprint(i)
	}
	return files
}
