package staged_test

import (
	"context"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/fstool"
	"github.com/writlet/writlet/tools/staged"
)

func TestOneBudgetCoversChangesBeforeAndAfterMoreAccess(t *testing.T) {
	for budget, want := range map[int64]error{6: nil, 5: delegation.ErrExhausted} {
		f := setUp(t, map[string]string{"a/old": "", "b/old": ""}, func(c *tools.Config) {
			c.OnAccessRequest = func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
		})
		ctx, done, err := f.Guard.Delegate(f.Context(capability.Write(".")), "task", capability.Write("a"), capability.Budget(capability.BytesWritten, budget))
		f.ok(err)
		f.ok(f.files.WriteFile(ctx, "a/new", []byte("one"), 0o644))
		f.ok(f.Guard.RequestAccess(ctx, capability.Write("b"), ""))
		f.ok(f.files.WriteFile(ctx, "b/new", []byte("two"), 0o644))
		done()
		f.is(f.stage.Apply(t.Context(), nil), want)
	}
}

func TestWhatTasksPayForOnePath(t *testing.T) {
	// Each step is a script of the child's or the parent's, in turn. The parent's budgets count both.
	for steps, want := range map[string]struct{ childWrote, written, childDeleted, deleted int64 }{
		"printf 12 >n | printf 123 >n": {2, 5, 0, 0},
		"printf 12 >n | chmod +x n":    {2, 2, 0, 0},
		"mv a b | mv b c":              {},
		"rm a | true | printf 1 >a":    {1, 1, 0, 0},
		"rm a | printf 1 >a":           {0, 1, 1, 1},
		"rm a | mkdir a":               {0, 0, 1, 1},
		"printf 12345 >b | mv a c":     {5, 5, 0, 0},

		// A mode moves no cost from one task to another.
		"printf 12 >n | chmod +x n | chmod -x n":    {2, 2, 0, 0},
		"printf 12 >n | chmod +x n | printf 1 >n":   {1, 1, 0, 0},
		"printf 12 >n | printf 123 >n | chmod +x n": {2, 5, 0, 0},
		"rm a | printf 1 >a | chmod +x a":           {0, 1, 1, 1},

		// Whoever deletes a file that was moved pays for that.
		"mv a b | rm b":          {0, 0, 0, 1},
		"mv a b | mv b c | rm c": {0, 0, 1, 1},
		"true | mv a b | rm b":   {0, 0, 1, 1},
		"cp a b | rm a | rm b":   {0, 0, 0, 1},

		// So too at a real file's path, and whoever moves one real file onto another pays.
		"rm x | mv a x | rm x":                          {0, 0, 2, 2},
		"true | mv a x | rm x":                          {0, 0, 1, 2},
		"true | mv x c; mv a x | rm x":                  {0, 0, 1, 1},
		"true | mv a b | mv x b":                        {0, 0, 1, 1},
		"cp a x | true | rm a":                          {0, 0, 1, 1},
		"mv a b | cp b a | rm b":                        {},
		"mv x c | mv a x":                               {},
		"rm x | mv a x":                                 {0, 0, 1, 1},
		"mv a n; mv x a | rm a; rm n":                   {0, 0, 0, 2},
		"mv x a | printf 12345 >a; printf other >x; >n": {},

		// A move is free though another task moves the file on, but an edit on the way is not.
		"mv a x | mv x a":                        {0, 0, 1, 1},
		"mv a x | mv x b":                        {0, 0, 1, 1},
		"mv x c | mv a x | mv x b":               {},
		"cp a x | rm x":                          {5, 5, 0, 1},
		"printf 12 >a | true | mv a x | mv x b":  {2, 4, 1, 1},
		"mv a x | mv x a | cp a x | printf 1 >x": {5, 6, 0, 0},

		// To put a file aside, replace it and drop the old one is only to write it.
		"mv a b | true | printf 1 >a | true | rm b": {1, 1, 0, 0},
		"mv a b | true | rm b | true | printf 1 >a": {1, 1, 0, 0},
		"mv a b | true | rm b; printf 1 >a | rm a":  {1, 1, 0, 1},
		"mv a b | true | printf 1 >a | rm b":        {1, 1, 0, 1},
		"mv a b | printf 1 >a; rm b":                {0, 1, 0, 1},
		"mv a b | true | mv x a | true | rm b":      {0, 0, 1, 1},

		// One file pays for one copy.
		"mv a b; printf 1 >a | cp b c; printf 2 >a": {1, 7, 0, 0},
		"mv a b | cp b a; chmod +x a":               {5, 5, 0, 0},
	} {
		t.Run(steps, func(t *testing.T) {
			t.Parallel()
			f := setUp(t, map[string]string{"a": "12345", "x": "other"})
			requests := []capability.Request{capability.Write("."), runs,
				capability.Budget(capability.BytesWritten, 20), capability.Budget(capability.FilesDeleted, 20)}
			parent := f.Context(requests...)
			child, done, err := f.Guard.Delegate(parent, "task", append(requests[:2:2],
				capability.Budget(capability.BytesWritten, 10), capability.Budget(capability.FilesDeleted, 10))...)
			f.ok(err)
			defer done()
			for i, script := range strings.Split(steps, " | ") {
				f.passes([]context.Context{child, parent}[i%2], f.staged, script)
			}
			f.ok(f.stage.Apply(parent, nil))
			f.left(child, capability.BytesWritten, 10-want.childWrote)
			f.left(child, capability.FilesDeleted, 10-want.childDeleted)
			f.left(parent, capability.BytesWritten, 20-want.written)
			f.left(parent, capability.FilesDeleted, 20-want.deleted)
		})
	}
}

func TestATaskAnswersForDeletingWhatAnotherMoved(t *testing.T) {
	for name, limit := range map[string]capability.Request{
		"budget": capability.Budget(capability.FilesDeleted, 0),
		"ask":    {Limits: capability.Limits{Ask: []string{"writlet:fs.delete"}}},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, map[string]string{"dir/a": "12345"})
			parent := f.Context(capability.Write("."), runs)
			child, done, err := f.Guard.Delegate(parent, "task", capability.Write("."), runs, limit)
			f.ok(err)
			defer done()
			f.ok(f.files.Rename(parent, "dir", "new"))
			f.ok(f.files.WriteFile(parent, "new/a", []byte("edited"), 0o644))
			f.passes(child, f.staged, "rm new/a")
			f.is(f.applyAsStored(), capability.ErrDenied)
			f.intact()
		})
	}
}

func TestAnApplyThatAnotherOvertakesIsRefused(t *testing.T) {
	for first, second := range map[string]string{
		"chmod 700 dir":              "chmod 750 dir; echo 2 >b",
		"chmod 700 dir; echo 1 >a":   "chmod 700 dir; echo 2 >a",
		"rm a":                       "echo 2 >a",
		"rm -r dir":                  "echo 2 >dir/new",
		"mkdir new; echo 1 >new/one": "mkdir new; echo 2 >new/two",
	} {
		t.Run(first, func(t *testing.T) {
			t.Parallel()
			var overtake func()
			f := setUp(t, map[string]string{"a": "", "dir/old": ""}, asking(func(tools.Question) bool {
				overtake()
				return true
			}))
			limits := capability.Request{Limits: capability.Limits{Ask: []string{"writlet:fs.write"}}}
			ctx := f.Context(capability.Write("."), runs, limits, capability.Budget(capability.BytesWritten, 9))
			f.passes(ctx, f.staged, second)
			other, err := f.store.New()
			f.ok(err)
			runner := exectool.New(f.Guard, exectool.Config{Stage: other})
			defer func() { f.ok(runner.Close()) }()
			f.passes(f.Context(capability.Write("."), runs), runner, first)
			overtake = func() {
				f.ok(other.Apply(t.Context(), nil))
				f.old = stagetest.Read(t, f.work)
			}
			err = f.stage.Apply(t.Context(), nil)
			f.intact()
			f.is(err, staged.ErrConflict)
			f.left(ctx, capability.BytesWritten, 9)
		})
	}
}

func TestAStageNeedsTheStoreThatItWasMadeWith(t *testing.T) {
	f := setUp(t, nil)
	// with returns the stages and the files as a host with that store of revocations has them.
	with := func(dir string) (*staged.Store, *tools.Guard) {
		store, err := delegation.OpenFolderStore(f.State + dir)
		f.ok(err)
		verifier, err := delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{f.Issuer.Anchor()}, Store: store})
		f.ok(err)
		guard, err := tools.NewGuard(tools.Config{Verifier: verifier, Log: f.Log, Workspace: f.work, Hidden: []string{f.State}})
		f.ok(err)
		stages, err := staged.Open(guard, f.State+"/staged")
		f.ok(err)
		return stages, guard
	}
	write := func(guard *tools.Guard, stage *staged.Stage, name string) error {
		chain, key := f.Issue(capability.Write("."))
		ctx, done, err := guard.Hold(t.Context(), chain, key)
		f.ok(err)
		defer done()
		return fstool.NewStaged(guard, stage).WriteFile(ctx, name, nil, 0o644)
	}
	stages, guard := with("/shared")
	stage, err := stages.New()
	f.ok(err)
	f.ok(write(guard, stage, "new"))
	f.ok(stage.Close())

	stages, guard = with("/local")
	stage, err = stages.Get("")
	f.ok(err)
	f.is(stage.Apply(t.Context(), nil), capability.ErrDenied)
	f.is(write(guard, stage, "more"), capability.ErrDenied)
	f.old.Expect(t, f.work)

	stages, _ = with("/shared")
	stage, err = stages.Get("")
	f.ok(err)
	f.ok(stage.Apply(t.Context(), nil))
}
