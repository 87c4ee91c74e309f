package tools_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/tools"
)

func TestEachGuardTakesItsOwnFilesOutOfEffects(t *testing.T) {
	o := newOffice(t)
	ctx, docs := o.Context(capability.Write(".")), filepath.Join(o.Guard.Workspace(), "docs")
	hiding, err := tools.NewGuard(tools.Config{Verifier: o.Verifier, Log: o.Log, Hidden: []string{docs}})
	if err != nil {
		t.Fatal(err)
	}
	for _, guard := range []*tools.Guard{o.Guard, o.Guard, hiding, hiding, o.Guard} {
		e, err := guard.Effects(ctx)
		for _, set := range []capability.PathSet{e.Read, e.Write, e.Delete} {
			if shown := set.Contains(disk.ToToken(docs), true); err != nil || shown == (guard == hiding) {
				t.Fatalf("docs is shown: %v, %v", shown, err)
			}
		}
	}
	tools.GrantFrom(ctx).End()
	if _, err := o.Guard.Effects(ctx); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("after the end: %v", err)
	}
}

func TestALongChainDecidesOnNamesThatResembleProtectedOnes(t *testing.T) {
	o := newOffice(t)
	ctx := o.Context(capability.Write("."))
	for range 7 {
		child, done, err := o.Guard.Delegate(ctx, "narrower", capability.Write("src"))
		if ctx = child; err != nil {
			t.Fatal(err)
		}
		defer done()
	}
	check := func(kind capability.Kind, name string) error {
		target := disk.ToToken(filepath.Join(o.Guard.Workspace(), name))
		action := tools.Action{Effects: []tools.Effect{{Effect: capability.Effect{Kind: kind, Target: target}}}}
		return o.Guard.Check(ctx, action)
	}
	for _, kind := range []capability.Kind{capability.EffectRead, capability.EffectWrite} {
		// All but the first come close enough to a protection to be compared with it.
		for _, name := range []string{"src/a.go", "src/.github/README.md", "src/.env.example", "src/Été.txt"} {
			if err := check(kind, name); err != nil {
				t.Errorf("%v of %s: %v", kind, name, err)
			}
		}
		for _, name := range []string{"docs/b.md", "src/.ENV"} {
			if err := check(kind, name); !errors.Is(err, capability.ErrDenied) {
				t.Errorf("%v of %s: %v", kind, name, err)
			}
		}
	}
}
