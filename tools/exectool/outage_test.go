package exectool

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

// A restartingStore counts the reads that it fails while it is down.
type restartingStore struct {
	delegation.MemoryStore
	isDown atomic.Bool
	failed atomic.Int64
}

func (s *restartingStore) Read(ctx context.Context, counters []string) ([]int64, error) {
	if s.isDown.Load() {
		s.failed.Add(1)
		return nil, errors.New("the database is starting up")
	}
	return s.MemoryStore.Read(ctx, counters)
}

func TestATaskOutlastsAFailureOfTheStore(t *testing.T) {
	t.Parallel()
	store, issuer := new(restartingStore), delegation.GenerateKey()
	verifier, err := delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{issuer.Anchor()}, Store: store})
	must(t, err)
	f := newFixture(t, nil, func(c *tools.Config) { c.Verifier = verifier })
	f.Issuer = issuer
	ctx := f.writer()
	f.passes(ctx, "echo kept >/tmp/file")
	cmd := f.shell(ctx, "echo said; echo ready >&2; sleep 600")
	var stderr testenv.Output
	cmd.Stderr = &stderr
	job, err := cmd.Background()
	must(t, err)
	stderr.Await(t, "ready")

	store.isDown.Store(true)
	<-job.Done()
	if err := f.shell(ctx, "true").Run(); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("with no store: %v", err)
	}
	asked := store.failed.Load()
	eventually(t, "the runner goes on asking", func() bool { return store.failed.Load() > asked+1 })
	store.isDown.Store(false)

	if out := f.passes(ctx, "cat /tmp/file"); out != "kept\n" {
		t.Errorf("/tmp/file holds %q", out)
	}
	found, err := f.runner.Job(ctx, job.ID())
	must(t, err)
	if out := string(found.Output()); !strings.Contains(out, "said") {
		t.Errorf("the job's output is %q", out)
	}
	next, err := f.shell(ctx, "true").Background()
	must(t, err)
	if next.ID() == job.ID() {
		t.Errorf("%s is used twice", job.ID())
	}

	must(t, delegation.Revoke(ctx, store, tools.GrantFrom(ctx).ID()))
	eventually(t, "a revocation still ends the task", func() bool {
		f.runner.mu.Lock()
		defer f.runner.mu.Unlock()
		return len(f.runner.tasks) == 0
	})
}
