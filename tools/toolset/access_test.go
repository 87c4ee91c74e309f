package toolset

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

var moreAccess = args{"grant": "{files: {read: docs}}", "reason": "to look"}

// agreeable returns a desk for a task that may write src, and gets what it asks for.
func agreeable(t *testing.T) *desk {
	d := newDesk(t, map[string]string{"src/a": "one", "docs/b": "b"}, func(c *tools.Config) {
		c.OnAccessRequest = func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
	}).withShell()
	child, done, err := d.Guard.Delegate(d.ctx, "task", capability.Write("src"), capability.Exec())
	must(t, err)
	t.Cleanup(done)
	d.ctx = child
	return d
}

func TestATaskKeepsItsJobsAndReadsWhenItGetsMore(t *testing.T) {
	d := agreeable(t)
	d.says("read_file", args{"path": "src/a"})
	d.says("bash", args{"command": "sleep 600", "background": true}, "job-1")
	testenv.Write(t, d.work, map[string]string{"src/a": "one, and the user's"})
	d.says("request_access", moreAccess, "Granted")

	d.fails("edit_file", args{"path": "src/a", "old_string": "one", "new_string": "two"}, "changed")
	d.has("src/a", "one, and the user's")
	d.says("bash", args{"command": "cat docs/b", "background": true}, "job-2")
	d.says("bash", args{"command": "true"}, "new sandbox", "/tmp")
	d.says("job_output", args{"id": "job-1"}, "still running")
	d.says("job_kill", args{"id": "job-1"}, "has ended")
}

func TestRevokingATasksLatestLinkEndsIt(t *testing.T) {
	d := agreeable(t)
	first := tools.GrantFrom(d.ctx)
	d.says("request_access", moreAccess)
	must(t, first.Err(t.Context()))
	work, stop := first.Watch(t.Context())
	defer stop()
	must(t, delegation.Revoke(d.ctx, d.Store, tools.GrantFrom(d.ctx).ID()))
	select {
	case <-work.Done():
	case <-time.After(30 * time.Second):
		t.Fatal("what began under the first link goes on")
	}
	if err := first.Err(t.Context()); !errors.Is(err, delegation.ErrRevoked) {
		t.Error(err)
	}
}
