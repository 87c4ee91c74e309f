package audit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
)

// ErrOverreach says that the log is as it was signed, but records as allowed a
// call that no trusted token allowed.
var ErrOverreach = errors.New("the log records as allowed a call that no trusted token allows")

// Config says what to trust. None of it may come from the log.
type Config struct {
	// Key is the log's public key. It is required.
	Key string
	// Checkpoint, if set, is one that was kept elsewhere.
	Checkpoint string
	// Archive and Since are as in [provenance.VerifyConfig]. With Since, the earlier records
	// are still read, unverified, for the tokens, revocations and labels that later calls rest on.
	Archive string
	Since   time.Time
	// Anchors are the issuers to trust. With none, no call is replayed.
	Anchors []delegation.Anchor
	// Approvers are the keys whose approvals count in full.
	Approvers []delegation.PublicKey
	// Progress, if set, is called now and then with counts of bytes.
	Progress func(done, total int64)
}

// A Result describes a log whose signatures are good.
//
// It does not show that the log is complete or true. The holder of the log's key
// can leave a call out, misdate it, or make up one that a token allows. Quotas are
// replayed, from this log's calls alone. Budgets, and what a command did inside its sandbox, are not.
type Result struct {
	provenance.Report
	// Kept says that the log extends a checkpoint kept elsewhere.
	Kept bool `json:"kept_checkpoint"`
	// Replay is nil if no issuer was trusted.
	Replay *Replay `json:"replay"`
}

// A Replay counts the allowed calls by how they fared against their tokens.
type Replay struct {
	Verified int64 `json:"verified"`
	// Partial calls passed every check that could be made, but the log leaves
	// out something that another needs, such as an argument's value.
	Partial int64 `json:"partial"`
	Failed  int64 `json:"failed"`
	// Gaps counts the partial calls by what was missing first.
	Gaps map[string]int64 `json:"gaps,omitempty"`
	// Failures holds the first 100.
	Failures []Failure `json:"failures,omitempty"`
}

// A Failure is a record of an allowed call that its token does not bear out.
// Its text may be an agent's: escape it before showing it.
type Failure struct {
	Index  int64  `json:"index"`
	ID     string `json:"id"`
	Token  string `json:"token"`
	Tool   string `json:"tool"`
	Reason string `json:"reason"`
}

func (f Failure) String() string {
	return fmt.Sprintf("record %d (%s): %s: %s", f.Index, text(f.ID), shortName(f.Tool), text(f.Reason))
}

// Verify checks the log in dir as [provenance.Verify] does, with the same errors,
// and replays each allowed call against the token that the log holds for it. If
// any fails, it returns both a result and [ErrOverreach].
func Verify(ctx context.Context, dir string, c Config) (*Result, error) {
	known := newChains()
	defer known.close()
	return verify(ctx, dir, c, known, func(*provenance.Record) {})
}

// readEarlier gives take the records that can be read before first.
func readEarlier(
	ctx context.Context, dir, archive string, first *provenance.Record, take func(*provenance.Record, bool) error,
) error {
	for r, err := range provenance.Read(ctx, dir, provenance.Filter{Archive: archive}) {
		if _, isDamage := errors.AsType[*provenance.DamageError](err); isDamage || r.State == provenance.Carried {
			continue // Verify has given the carried ones
		}
		if err != nil || r.ID == first.ID {
			return err
		}
		if err := take(&r, false); err != nil {
			return err
		}
	}
	return errors.New("records were archived while the log was being read: try again")
}

// readAfter shows see what can be read after the record with the id last, or else from the start.
func readAfter(ctx context.Context, dir, archive, last string, known *chains, see func(*provenance.Record)) {
	isAfter := last == ""
	for r, err := range provenance.Read(ctx, dir, provenance.Filter{Archive: archive}) {
		if err == nil && isAfter {
			if r.Link != nil {
				known.add(r.Link)
			}
			see(&r)
		}
		isAfter = isAfter || r.ID == last
	}
}

// verify also shows each record to see, after adding any link to known.
func verify(ctx context.Context, dir string, c Config, known *chains, see func(*provenance.Record)) (*Result, error) {
	p, err := newReplayer(ctx, c, known)
	if err != nil {
		return nil, err
	}
	take := func(r *provenance.Record, judge bool) error {
		if r.Link != nil {
			known.add(r.Link)
		}
		switch {
		case p == nil, r.State == provenance.Unsealed:
		case isState(r):
			if _, err := p.restore(r); err != nil {
				return err
			}
		default:
			p.follow(r, judge && r.State != provenance.Carried)
		}
		return known.err
	}
	needsEarlier := !c.Since.IsZero() && p != nil
	report, err := provenance.Verify(ctx, dir, provenance.VerifyConfig{
		Key: c.Key, Checkpoint: c.Checkpoint, Archive: c.Archive, Since: c.Since, Progress: c.Progress,
		Each: func(r provenance.Record) error {
			if needsEarlier && r.State != provenance.Carried {
				needsEarlier = false
				if err := readEarlier(ctx, dir, c.Archive, &r, take); err != nil {
					return err
				}
			}
			if err := take(&r, true); err != nil {
				return err
			}
			if r.State != provenance.Carried || r.Link != nil {
				see(&r)
			}
			return known.err
		},
	})
	if err != nil {
		return nil, err
	}
	result := &Result{Report: *report, Kept: c.Checkpoint != ""}
	if p != nil {
		result.Replay = &p.Replay
		if p.Failed > 0 {
			return result, fmt.Errorf("%w: %s", ErrOverreach, p.Failures[0])
		}
	}
	return result, nil
}
