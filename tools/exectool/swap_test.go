package exectool

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

func TestGrantThatBecameALinkIsALoggedDenial(t *testing.T) {
	f := newFixture(t, map[string]string{"src/file": "granted"})
	ctx := f.Context(capability.Read("."), capability.Write("src"), withTools())
	f.passes(ctx, "touch src/before")
	must(t, os.RemoveAll(f.work+"/src"))
	must(t, os.Symlink(f.outside, f.work+"/src"))

	out, err := f.shell(ctx, "cat src/file").CombinedOutput()
	denial, ok := errors.AsType[*capability.Denial](err)
	if !ok || denial.Target != f.work+"/src" || denial.Missing != nil || len(out) > 0 {
		t.Fatalf("%#v, output %q", err, out)
	}
	if denied := f.Records(provenance.Filter{Decision: provenance.Denied}); len(denied) != 1 || !strings.Contains(denied[0].Reason, "symlink") {
		t.Errorf("logged %+v", denied)
	}
	if f.bare("cat src/file") != secret {
		t.Error("the link leads nowhere, so nothing was shown")
	}
}

func TestProgramReplacedWhileApprovedIsADenial(t *testing.T) {
	var meanwhile func()
	f := newFixture(t, map[string]string{"lint": "#!/bin/sh\ntouch approved\n", "other": "#!/bin/sh\ntouch swapped\n"}, func(c *tools.Config) {
		c.Approver = tools.NewApprover(delegation.GenerateKey(), func(context.Context, tools.Question) (bool, error) {
			meanwhile()
			return true, nil
		})
	})
	f.bare("chmod +x lint other")
	ctx := f.Context(capability.Write("."), withTools(), capability.Ask(capability.EffectExec))

	meanwhile = func() { must(t, os.Rename(f.work+"/other", f.work+"/lint")) }
	err := f.runner.Command(ctx, "./lint").Run()
	if denial, ok := errors.AsType[*capability.Denial](err); !ok || denial.Target != f.work+"/lint" || f.exists("swapped") || f.exists("approved") {
		t.Fatalf("%#v", err)
	}
	if records := f.Records(provenance.Filter{Tool: "exec"}); !strings.Contains(records[len(records)-1].Outcome.Error, "changed") {
		t.Errorf("logged %+v", records)
	}

	meanwhile = func() {}
	if must(t, f.runner.Command(ctx, "./lint").Run()); !f.exists("swapped") {
		t.Error("the new program did not run once it was the one approved")
	}
}
