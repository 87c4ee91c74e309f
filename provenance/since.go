package provenance

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/note"
)

// clockStep is how far the clock may have stepped back without hiding records from a reader that skips segments.
const clockStep = time.Minute

// skipBefore drops the segments that ended well before since. It reads only the
// first record of each later one.
func (c *cursor) skipBefore(since time.Time) {
	for i := len(c.firsts) - 1; i > 0; i-- {
		probe := c.only(c.firsts[i])
		l, err := probe.next()
		probe.close()
		if r := l.record(); err == nil && r != nil && r.Time.Before(since.Add(-clockStep)) {
			c.firsts = c.firsts[i:]
			return
		}
	}
}

// only returns a cursor over one of c's segments.
func (c *cursor) only(first int64) *cursor {
	return &cursor{dir: c.dir, archive: c.archive, start: c.start, firsts: []int64{first}, first: -1}
}

// sealBefore returns the last checkpoint that key signed of a commit from before since,
// and the zero position if there is none. It looks from the end, so that no damage to
// an earlier time can mislead it.
func (c *cursor) sealBefore(ctx context.Context, since time.Time, key note.Verifier) (at position, err error) {
	for _, first := range slices.Backward(c.firsts) {
		if at, err = c.only(first).lastSealBefore(ctx, since, key); err != nil || at.Size > 0 {
			break
		}
	}
	return at, err
}

func (c *cursor) lastSealBefore(ctx context.Context, since time.Time, key note.Verifier) (at position, _ error) {
	defer c.close()
	isOld := true
	for ctx.Err() == nil {
		l, err := c.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return at, err
		}
		s := l.seal()
		if s == nil {
			r := l.record()
			isOld = isOld && r != nil && r.Time.Before(since) // an unreadable line may be of any time
			continue
		}
		if isOld {
			if edge, ok := s.open(key); ok {
				at = position{edge.Size, edge.Hashes, c.first, c.offset, c.number}
			}
		}
		isOld = true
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
			r.cursor = c.only(first)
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
