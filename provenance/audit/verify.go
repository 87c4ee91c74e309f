package audit

import (
	"context"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
)

// Config says what to trust. None of it may come from the log.
type Config struct {
	// Key is the log's public key. It is required.
	Key string
	// Checkpoint, if set, is one that was kept elsewhere.
	Checkpoint string
	// Anchors are the issuers to trust. With none, no call is replayed.
	Anchors []delegation.Anchor
	// Progress, if set, is called now and then with counts of bytes.
	Progress func(done, total int64)
}

// A Result describes a log that verified.
type Result struct {
	*provenance.Report
}

// Verify checks the log in dir, as [provenance.Verify] does.
func Verify(ctx context.Context, dir string, c Config) (*Result, error) {
	report, err := provenance.Verify(ctx, dir, provenance.VerifyConfig{Key: c.Key, Checkpoint: c.Checkpoint, Progress: c.Progress})
	return &Result{report}, err
}
