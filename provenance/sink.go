package provenance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"golang.org/x/mod/sumdb/note"

	"github.com/writlet/writlet/provenance/internal/tree"
)

// A Sink keeps a log somewhere else. See [Log.Ship].
type Sink interface {
	// Store returns nil only once the batch is safe. It should return when ctx
	// is done, which is after a minute at the latest. It may keep the batch.
	Store(ctx context.Context, b Batch) error
}

// A Batch is one or more whole commits of a log, synced and verified.
//
// Each begins where the one before it ended. One that comes again is the same in
// every byte, so Key and First identify it.
type Batch struct {
	// Key is the log's public key. It tells one replica's log from another's.
	Key string
	// First is the index of the first line, and Next that of the next batch.
	First, Next int64
	// Lines are the log's exact bytes, checkpoints included.
	Lines []byte
	// Checkpoint signs the log up to the end of this batch.
	Checkpoint string
	// Records are the lines as [Read] gives them: whole, and Sealed or Recovered.
	Records []Record
}

// Name returns a file name for the batch's Lines. A folder that holds those of
// one Key under these names is a log, which can be read, verified and replayed.
func (b Batch) Name() string { return filepath.Base(segmentPath("", b.First)) }

// batchSize is where a batch stops taking commits. It bounds memory however far
// behind a sink is, except that no record is split.
const batchSize = 1 << 20

// resumeVerifier returns a verifier that stands at the bookmark, if the log bears it out.
// A sink that is new to an archived log begins at its start.
func resumeVerifier(dir string, key note.Verifier, at bookmark) (*verifier, error) {
	c, _, err := newCursor(dir, "")
	if err != nil {
		return nil, err
	}
	if err := c.start.check(key); err != nil {
		return nil, err
	}
	v := &verifier{cursor: c, key: key}
	v.beginAt(c.start.position)
	if at.Segment < c.start.Size {
		err = v.readTo(at)
	} else if err = c.seek(at.Segment, at.Offset, at.Line); err == nil && at.Offset > 0 {
		v.commit.edge, err = edgeAt(c.text, at)
		v.commit.restart()
	}
	if err != nil {
		c.close()
		return nil, fmt.Errorf("the log no longer holds what its %s file says was delivered: %w", bookmarkFile, err)
	}
	v.entering = v.enter
	return v, nil
}

// readTo finds a bookmark whose segment an archiver has since cut.
func (v *verifier) readTo(at bookmark) error {
	v.records.yield = func(*Record) bool { return true }
	for v.report.Size < at.Size {
		l, err := v.next()
		if err == nil {
			err = v.take(&l)
		}
		if err != nil {
			return err
		}
	}
	if at.Size > 0 && v.commit.edge.Tree().Hash != at.Root {
		return errors.New("its checkpoint is gone")
	}
	return nil
}

// edgeAt takes the tree from the seal that ends at the bookmark.
func edgeAt(f io.ReaderAt, at bookmark) (edge tree.Edge, err error) {
	end, err := lastSeal(f, at.Offset, func(s *seal) bool {
		edge = tree.Edge{Size: at.Size, Hashes: s.Edge}
		return true
	})
	if err == nil && (end != at.Offset || !edge.Valid() || edge.Tree().Hash != at.Root) {
		err = errors.New("its checkpoint is gone")
	}
	return edge, err
}

// readBatch verifies the commits that follow the bookmark, and returns them with the
// bookmark after them. It reads no further than a tree of size limit, past which the
// log may be unsynced.
func readBatch(dir string, k *keys, at bookmark, limit int64) (Batch, bookmark, error) {
	v, err := resumeVerifier(dir, k.verifier, at)
	if err != nil {
		return Batch{}, at, err
	}
	defer v.close()
	b := Batch{Key: k.public, First: v.commit.from}
	v.records.yield = func(r *Record) bool {
		b.Records = append(b.Records, *r)
		return true
	}
	for {
		l, err := v.next()
		if errors.Is(err, io.EOF) || err == nil && !l.whole {
			err = damage(v.placeOf(v.commit.edge.Size), "the log was cut short: it had records up to %d", limit-1)
		}
		if err == nil {
			b.Lines, err = v.appendLine(b.Lines, &l)
		}
		if err == nil {
			err = v.take(&l)
		}
		if err != nil {
			return Batch{}, at, err
		}
		isSeal := v.commit.lines() == 0
		isFull := at.Offered == 0 && len(b.Lines) >= batchSize && v.records.partial == nil
		if isSeal && (v.report.Size >= limit || isFull) {
			break
		}
	}
	v.records.finish()
	b.Next = v.report.Size
	b.Checkpoint = v.report.Checkpoint
	root := v.commit.edge.Tree().Hash
	return b, bookmark{Size: b.Next, Root: root, Segment: v.first, Offset: v.offset, Line: v.number}, nil
}
