package provenance

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/writlet/writlet/provenance/internal/tree"
)

// clockStep is how far the clock may have stepped back without hiding records from a reader that skips segments.
const clockStep = time.Minute

// segmentAt returns the place in c.firsts of the last segment to begin well before since,
// or 0. It reads only the first record of that one and of each later one.
func (c *cursor) segmentAt(since time.Time) int {
	for i := len(c.firsts) - 1; i > 0; i-- {
		probe := c.over(c.firsts[i])
		l, err := probe.next()
		probe.close()
		if r := l.record(); err == nil && r != nil && r.Time.Before(since.Add(-clockStep)) {
			return i
		}
	}
	return 0
}

// over returns a cursor over some of c's segments.
func (c *cursor) over(firsts ...int64) *cursor {
	return &cursor{dir: c.dir, archive: c.archive, start: c.start, firsts: firsts, first: -1}
}

// sealBefore returns the end of the last commit from before since that is as key signed
// it, or else the zero position. The times in any other commit may be forged.
func (c *cursor) sealBefore(ctx context.Context, since time.Time, key note.Verifier) (at position, _ error) {
	var edge tree.Edge
	if c.archive == "" {
		edge = c.start.edge()
	}
	// One segment more, for the tree that the next one builds on.
	c = c.over(c.firsts[max(0, c.segmentAt(since)-1):]...)
	defer c.close()
	isOld := true
	for ctx.Err() == nil {
		l, err := c.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if _, isDamage := errors.AsType[*DamageError](err); isDamage {
			c.closeSegment() // it cannot be decompressed, but the next may be
			continue
		}
		if err != nil {
			return at, err
		}
		s := l.seal()
		if s == nil {
			r := l.record()
			isOld = isOld && (r == nil || r.Time.Before(since))
			edge.Push(l.hash(), nil)
			continue
		}
		signed, ok := s.open(key)
		if !ok {
			continue
		}
		if signed.Tree() == edge.Tree() {
			if !isOld {
				break
			}
			at = position{signed.Size, slices.Clone(signed.Hashes), c.first, c.offset, c.number}
		}
		edge, isOld = signed, true
	}
	return at, ctx.Err()
}

// RecentLinks returns the links in the log in dir, those of its latest segment first,
// so that finding a recent record's token reads little. It passes over damage.
func RecentLinks(ctx context.Context, dir string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		c, _, err := newCursor(dir, "")
		if err != nil {
			yield(Record{}, err)
			return
		}
		r := &reader{report: func(error) bool { return true }}
		r.yield = func(rec *Record) bool { return rec.Link == nil || yield(*rec, nil) }
		for _, first := range slices.Backward(c.firsts) {
			r.cursor = c.over(first)
			err := r.toEnd(ctx)
			r.close()
			if r.stopped {
				return
			}
			if err != nil {
				yield(Record{}, err)
				return
			}
		}
		r.giveCarried(c.start)
	}
}
