package staged_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/staged"
)

func TestApplyLogsDigestsAndChargesOnce(t *testing.T) {
	f := setUp(t, map[string]string{"a": "old", "b": "gone", "c": "moves"})
	ctx := f.Context(capability.Write("."), capability.Budget(capability.BytesWritten, 10), capability.Budget(capability.FilesDeleted, 1), capability.Budget(capability.Calls, 4))
	f.write(ctx, "a", "a first draft")
	f.write(ctx, "a", "new")
	f.ok(errors.Join(f.files.Remove(ctx, "b"), f.files.Rename(ctx, "c", "d")))
	f.intact()
	f.left(ctx, capability.BytesWritten, 10)
	f.left(ctx, capability.Calls, 0)

	f.ok(f.stage.Apply(t.Context(), nil))
	f.holds("a=new", "d=moves")
	f.left(ctx, capability.BytesWritten, 7)
	f.left(ctx, capability.FilesDeleted, 0)
	records := f.Records(provenance.Filter{Tool: "staged.apply"})
	want := provenance.Effect{Name: "fs.write", Target: f.work + "/a", Size: 3, Before: provenance.Digest([]byte("old")), After: provenance.Digest([]byte("new"))}
	if len(records) != 2 || records[0].Effects[0] != want || records[0].Token != tools.GrantFrom(ctx).ID() || records[1].Kind != provenance.KindResult {
		t.Errorf("logged %+v", records)
	}
	stagetest.Tree{}.Expect(t, f.State+"/staged")
}

func TestEachAuthorAnswersForItsOwnChanges(t *testing.T) {
	for _, name := range []string{"ended", "expired", "revoked", "over budget"} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, map[string]string{"a/f": "0", "b/f": "0"})
			root := f.Context(capability.Write("."), capability.Budget(capability.BytesWritten, 100))
			f.write(root, "b/f", "root")
			request := capability.Budget(capability.BytesWritten, map[bool]int64{true: 4, false: 5}[name == "over budget"])
			if name == "expired" {
				request.TTL = 2 * time.Second
			}
			child, done, err := f.Guard.Delegate(root, name, capability.Write("a"), request)
			f.ok(err)
			f.write(child, "a/f", "child")
			f.write(root, "a/f", "child, and more") // which does not let the child off
			grant := tools.GrantFrom(child)
			for name == "expired" && grant.Err(root) == nil {
				time.Sleep(20 * time.Millisecond)
			}
			if done(); name == "revoked" {
				f.ok(delegation.Revoke(root, f.Store, grant.ID()))
			}
			err = f.stage.Apply(t.Context(), nil)
			if want := map[string]error{"revoked": delegation.ErrRevoked, "over budget": delegation.ErrExhausted}[name]; want != nil {
				f.is(err, want)
				f.intact()
				f.left(root, capability.BytesWritten, 100)
				return
			}
			f.ok(err)
			f.holds("a", "b", "a/f=child, and more", "b/f=root")
		})
	}
}

// asking has answer decide on each approval.
func asking(answer func(tools.Question) bool) func(*tools.Config) {
	return func(c *tools.Config) {
		c.Approver = tools.NewApprover(delegation.GenerateKey(), func(_ context.Context, q tools.Question) (bool, error) { return answer(q), nil })
	}
}

var askToDelete = capability.Request{Limits: capability.Limits{Ask: []string{string(capability.EffectDelete)}}}

func TestApplyAsksForApproval(t *testing.T) {
	var yes bool
	var asked tools.Question
	f := setUp(t, map[string]string{"a": "1"}, asking(func(q tools.Question) bool { asked = q; return yes }))
	ctx := f.Context(capability.Write("."), runs, askToDelete)
	f.passes(ctx, f.staged, "rm a")
	f.is(f.stage.Apply(t.Context(), nil), tools.ErrDeclined)
	if f.intact(); len(asked.Effects) != 1 || asked.Effects[0].Target != f.work+"/a" {
		t.Errorf("asked %v", asked)
	}
	yes = true
	f.ok(f.stage.Apply(t.Context(), nil))
	f.holds()
}

func TestApplyRefusesWhatTheHostChanged(t *testing.T) {
	for name, meddle := range map[string]func(work string) error{
		"an edit":             func(work string) error { return os.WriteFile(work+"/dir/edited", []byte("2"), 0o644) },
		"a mode":              func(work string) error { return os.Chmod(work+"/dir/edited", 0o600) },
		"a removal":           func(work string) error { return os.Remove(work + "/dir/edited") },
		"the same new name":   func(work string) error { return os.WriteFile(work+"/new", nil, 0o644) },
		"a link at that name": func(work string) error { return os.Symlink("dir/edited", work+"/new") },
		"a file in a removed": func(work string) error { return os.WriteFile(work+"/removed/more", nil, 0o644) },
		"a folder for a link": func(work string) error {
			return errors.Join(os.Rename(work+"/dir", work+"/elsewhere"), os.Symlink("elsewhere", work+"/dir"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, map[string]string{"dir/edited": "1", "removed/file": "1"})
			ctx := f.Context(capability.Write("."), capability.Budget(capability.FilesDeleted, 1))
			f.write(ctx, "dir/edited", "staged")
			f.write(ctx, "new", "staged")
			f.ok(errors.Join(f.files.RemoveAll(ctx, "removed"), meddle(f.work)))
			f.old = stagetest.Read(t, f.work)
			f.is(f.stage.Apply(t.Context(), nil), staged.ErrConflict)
			f.intact()
			f.left(ctx, capability.FilesDeleted, 1)
		})
	}
}

func TestAStageOutlastsItsMakerAndIsDiscardedWithoutTrace(t *testing.T) {
	f := setUp(t, nil)
	ctx := f.Context(capability.Write("/"))
	f.write(ctx, "odd \xff\n/name", "1")
	if _, err := f.files.ReadDir(ctx, f.State+"/staged"); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("listing the stages: %v", err)
	}
	seen, err := f.store.Get("")
	f.ok(err)
	if diff := cmp.Diff(f.stage.Summary(), seen.Summary()); diff != "" {
		t.Error(diff)
	}
	f.is(seen.Apply(ctx, nil), staged.ErrBusy)
	f.is(seen.Discard(ctx), staged.ErrBusy)
	f.write(ctx, "later", "2")
	f.ok(f.stage.Close())
	f.is(seen.Apply(ctx, nil), staged.ErrConflict) // it is not what was looked at

	seen, err = f.store.Get(seen.ID())
	f.ok(err)
	f.ok(seen.Discard(ctx))
	f.intact()
	stagetest.Tree{}.Expect(t, f.State+"/staged")
	for _, id := range []string{"", f.stage.ID(), "../log"} {
		_, err = f.store.Get(id)
		f.is(err, staged.ErrNotFound)
	}
	if _, err := staged.Open(f.Guard, f.work+"/stages"); err == nil {
		t.Error("stages were kept within the tools' reach")
	}
}

func TestCheckSeesWhatIsApplied(t *testing.T) {
	f := setUp(t, map[string]string{"src/a": "old", "docs/b": "old"})
	ctx := f.Context(capability.Write("."), runs)
	f.write(ctx, "src/a", "checked")
	check := func(ctx context.Context, script string) func() error {
		return func() error { return f.shell(ctx, f.direct, script).RunOn(f.stage) }
	}
	if err := f.stage.Apply(ctx, check(ctx, "grep old src/a")); err == nil {
		t.Fatal("applied, though the check failed")
	}
	f.is(f.stage.Apply(ctx, check(f.Context(capability.Read("docs"), runs), "true")), capability.ErrDenied)
	f.intact()

	late := make(chan error)
	f.ok(f.stage.Apply(ctx, func() error {
		go func() { late <- f.files.WriteFile(ctx, "src/a", []byte("late"), 0o644) }()
		return check(ctx, "grep checked src/a; echo own > src/a; rm -r docs")()
	}))
	f.ok(<-late)
	f.holds("src", "docs", "src/a=checked", "docs/b=old")
}

func TestDiff(t *testing.T) {
	f := setUp(t, map[string]string{"text": "one\ntwo\n", "gone": "bye\n", "binary": "\x00a", "script": "", "kind": "file\n", "stale": "1\n"})
	f.passes(f.Context(capability.Write("."), runs), f.staged, `umask 022
		printf 'one\n\t2 \033[2J\r\n' > text; rm gone; printf '\0bc' > binary; chmod 755 script; ln -sf text kind
		mkdir empty; printf x > "$(printf 'a\033b')"; echo 2 > stale`)
	testenv.Write(t, f.work, map[string]string{"stale": "3\n"})
	var got strings.Builder
	f.ok(f.stage.Diff(t.Context(), &got))
	want, err := os.ReadFile("testdata/all.diff")
	f.ok(err)
	if diff := cmp.Diff(string(want), got.String()); diff != "" {
		t.Error(diff)
	}
}

func TestAStagedMoveCostsWhatAnUnstagedOneDoes(t *testing.T) {
	for script, cost := range map[string]struct{ written, deleted int64 }{
		"mv a b":                 {deleted: 1},
		"mv b c; mv a b":         {},
		"mv b x; mv a b":         {deleted: 1},
		"mv a c; chmod 700 c":    {},
		"mv a c; mv b a; mv c b": {},
		"mv a b; printf x > a":   {written: 1},
		"cp a b":                 {written: 5},
		"cp a c; mv a b":         {written: 5},
		"printf x > b; rm a":     {written: 1, deleted: 1},
	} {
		t.Run(script, func(t *testing.T) {
			f := setUp(t, map[string]string{"a": "12345", "b": "old", "x": "x"})
			ctx := f.Context(capability.Write("."), runs,
				capability.Budget(capability.BytesWritten, 10), capability.Budget(capability.FilesDeleted, 10))
			f.passes(ctx, f.staged, script)
			f.ok(f.stage.Apply(ctx, nil))
			f.left(ctx, capability.BytesWritten, 10-cost.written)
			f.left(ctx, capability.FilesDeleted, 10-cost.deleted)
		})
	}
}
