package provenance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// VerifyConfig says what [Verify] trusts and whom it tells.
type VerifyConfig struct {
	// Key is the log's public key, from a source other than the log. It is required.
	Key string
	// Checkpoint, if set, is one that was kept elsewhere. The log must hold
	// exactly the records that it signs, and may hold more.
	Checkpoint string
	// Archive, if set, is the folder that older records were moved to. They are
	// then checked too.
	Archive string
	// Since, if set, begins the check at the last checkpoint before that time.
	// What comes earlier is not checked, and may be damaged.
	Since time.Time

	// Each, if set, is given every record as [Read] would give it, except that
	// a Sealed one has been verified. An error from it ends the check. Those
	// that are Carried come first, and include the carrier's own.
	Each func(Record) error
	// Progress, if set, is called now and then with counts of bytes.
	Progress func(done, total int64)
}

// A Report describes a log that verified.
type Report struct {
	// From is the index at which the check began. Earlier records are archived, or
	// from before VerifyConfig.Since, and were not checked.
	From int64 `json:"from"`
	// Size is the number of lines, other than checkpoints, that are signed.
	Size        int64 `json:"size"`
	Checkpoints int64 `json:"checkpoints"`
	// Checkpoint is the last one, to keep elsewhere.
	Checkpoint string `json:"checkpoint"`

	// Recovered counts the records that were sealed only after their writer
	// died, and Torn the lines that were cut short. Neither has changed since
	// it was sealed, but nobody vouches for what it says.
	Recovered int64 `json:"recovered"`
	Torn      int64 `json:"torn"`

	// Unsealed counts the lines after the last checkpoint, from FirstUnsealed
	// on. They are not verified. A writer is running, or crashed.
	Unsealed      int64     `json:"unsealed"`
	FirstUnsealed *Location `json:"first_unsealed,omitempty"`
}

// Verify checks every byte of the log in dir against its signed checkpoints.
// It returns a [*DamageError] for the first thing wrong, and [ErrNoKey] if it
// has no key to trust. It takes no lock, and may run while the log is written.
//
// Without cfg.Checkpoint it cannot tell that a log was cut back to an earlier
// checkpoint with care, or rewritten by the holder of its key.
func Verify(ctx context.Context, dir string, cfg VerifyConfig) (*Report, error) {
	v, err := newVerifier(dir, cfg)
	if err != nil {
		return nil, err
	}
	defer v.close()
	if !cfg.Since.IsZero() {
		if _, err := v.skipTo(ctx, cfg.Since); err != nil {
			return nil, err
		}
	}
	return v.run(ctx, func() error { return nil })
}

// skipTo has a new verifier begin at the last checkpoint before since.
func (v *verifier) skipTo(ctx context.Context, since time.Time) (position, error) {
	at, err := v.sealBefore(ctx, since, v.key)
	if err != nil || at.Size == 0 {
		return at, err
	}
	v.beginAt(at)
	v.entering = nil
	err = v.seek(at.Segment, at.Offset, at.Line)
	v.entering = v.enter
	return at, err
}

func (v *verifier) beginAt(at position) {
	v.commit.edge = at.edge()
	v.commit.restart()
	v.report.From, v.report.Size = at.Size, at.Size
}

// run checks the rest of the log, and calls sealed after each checkpoint.
func (v *verifier) run(ctx context.Context, sealed func() error) (*Report, error) {
	for _, c := range v.claims {
		if c.N == v.report.From && c.N > 0 && c.Tree != v.commit.edge.Tree() {
			return nil, damage(v.placeOf(c.N-1),
				"the records up to it are not those that %s signs: the log was rewritten", c.source)
		}
		if c.isKept && c.N < v.report.From {
			return nil, fmt.Errorf("the kept checkpoint is of %d records, and this check begins after %d: "+
				"check from earlier, with the log's archive if it has one, or use a later checkpoint",
				c.N, v.report.From)
		}
	}
	if v.archive == "" {
		for i := 0; i < len(v.start.carried) && v.err == nil; i++ {
			v.records.yield(&v.start.carried[i])
		}
	}
	for v.err == nil {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		l, err := v.next()
		if errors.Is(err, io.EOF) {
			return v.end()
		}
		if err == nil {
			err = v.take(&l)
		}
		if err == nil && v.commit.lines() == 0 {
			err = sealed()
		}
		if err != nil {
			return nil, err
		}
		v.progress.add(l.size)
	}
	return nil, v.err
}

type verifier struct {
	*cursor
	key      note.Verifier
	claims   []*claim
	records  assembler
	progress progress
	report   Report
	err      error // from Each
	headErr  error // told last, since a wrong key would cause it too
	newer    error // told once a checkpoint shows that it is not damage

	commit    commit
	places    []place      // of the commit's lines, as far as hints reach
	last      place        // of the latest leaf
	suspect   *DamageError // the first unexpected line that no recovery has explained
	ifSeal    *DamageError // what to say instead, should that line be a checkpoint's
	lost      *DamageError // a recovery that found signed records gone
	looksTorn bool         // the suspect is as a crash would leave it
	torn      int64
}

// A place is a Location whose id is looked for only if it is to be reported.
type place struct {
	Location
	start [idEnd]byte
}

func (p place) locate() Location {
	p.ID = findID(p.start[:])
	return p.Location
}

// A claim is a checkpoint from outside the segments, which they must bear out.
type claim struct {
	tlog.Tree
	source  string
	isKept  bool
	differs bool
}

func newVerifier(dir string, cfg VerifyConfig) (v *verifier, err error) {
	v = new(verifier)
	if v.key, err = parsePublicKey(cfg.Key); err != nil {
		return nil, err
	}
	if cfg.Checkpoint != "" {
		kept, err := openCheckpoint(strings.TrimSpace(cfg.Checkpoint)+"\n", v.key)
		if err != nil {
			return nil, fmt.Errorf("cannot use the kept checkpoint: %w", err)
		}
		v.claims = append(v.claims, &claim{Tree: kept, source: "the kept checkpoint", isKept: true})
	}
	// Read the head first, so that a running writer cannot put it ahead.
	head := &claim{source: "the log's " + headFile + " file"}
	head.Tree, v.headErr = readHead(dir, v.key)
	v.claims = append(v.claims, head)
	var others []string
	if v.cursor, others, err = openCursor(dir, cfg.Archive); err != nil {
		return nil, err
	}
	err = v.start.check(v.key)
	if len(others) > 0 {
		at := Location{File: strconv.Quote(others[0])}
		err = damage(at, "the file is no part of the log, and nothing in it is signed")
	}
	if err != nil {
		v.close()
		return nil, err
	}
	if v.start.Size > 0 {
		v.claims = append(v.claims, &claim{Tree: v.start.edge().Tree(), source: "the log's " + startFile + " file"})
	}
	if cfg.Archive == "" {
		v.beginAt(v.start.position)
	}
	v.name = filepath.Base(segmentPath(dir, v.start.Size))
	v.entering = v.enter
	v.progress = newProgress(cfg.Progress, v.cursor)
	v.records.yield = func(r *Record) bool {
		if r.State == Recovered {
			v.report.Recovered++
		}
		if cfg.Each != nil {
			v.err = cfg.Each(*r)
		}
		return v.err == nil
	}
	return v, nil
}
