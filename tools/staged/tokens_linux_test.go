package staged_test

import (
	"context"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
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
