package provenance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"
)

// pollInterval is how often Follow looks for more. Polling works on every
// platform and file system.
const pollInterval = 100 * time.Millisecond

// Read returns the records in dir that f matches, oldest first, with links and
// long lists whole. It takes no lock and checks no signature: see [Verify].
//
// An unreadable line yields a [*DamageError], unless a crash explains it, and
// the sequence goes on. Any other error ends it.
//
// A filter of times alone skips the segments from before its Since. Without its
// archive, an archived log begins with the links that were carried.
func Read(ctx context.Context, dir string, f Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) { read(ctx, dir, f, false, yield) }
}

// Follow is like [Read], but then waits for new records from any process,
// until it ends with ctx's error. It does not wait for them to be sealed.
func Follow(ctx context.Context, dir string, f Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) { read(ctx, dir, f, true, yield) }
}

type reader struct {
	*cursor
	assembler
	report     func(error) bool
	index      int64        // that the next record should have
	unreadable *DamageError // the first such line in this commit
	repeated   int64        // the records before this index have been given

	// A line that claims a later version ends the read, unless its checkpoint shows it to be damaged.
	newer     error
	newerAt   Location
	newerHint []byte
	newerHeld int // how many records were held before it
}

func read(ctx context.Context, dir string, f Filter, follow bool, yield func(Record, error) bool) {
	c, _, err := openCursor(dir, f.Archive)
	if err != nil {
		yield(Record{}, err)
		return
	}
	defer c.close()
	r := &reader{cursor: c, report: func(err error) bool { return yield(Record{}, err) }}
	r.yield = newMatcher(f, func(rec *Record) bool { return yield(*rec, nil) }).offer

	if !f.Since.IsZero() && f == (Filter{Since: f.Since, Until: f.Until, Archive: f.Archive}) {
		c.firsts = c.firsts[c.segmentAt(f.Since):]
	}
	if f.Archive == "" {
		r.index = c.start.Size
		r.giveCarried(c.start)
	}
	err = r.toEnd(ctx)
	c.entering = r.enterLater
	for follow && err == nil && !r.stopped {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(pollInterval):
			if err = c.refresh(); err == nil {
				err = r.toEnd(ctx)
			}
		}
	}
	if err == nil {
		r.finish()
	} else if !r.stopped {
		r.report(err)
	}
}

func (r *reader) giveCarried(s *start) {
	for i := range s.carried {
		if s.carried[i].Link != nil && !r.stopped {
			r.stopped = !r.yield(&s.carried[i])
		}
	}
}

// enterLater is for a segment that appeared while following. An archiver's repeats
// the end of the one that it cut.
func (r *reader) enterLater(first int64) error {
	if first == r.index {
		return nil
	}
	s, err := loadStart(r.dir, maxStart)
	if err != nil || first > s.Size {
		return err
	}
	if first > r.index {
		return errMoved
	}
	r.repeated = r.index
	return nil
}

func (r *reader) toEnd(ctx context.Context) error {
	for !r.stopped {
		if err := ctx.Err(); err != nil {
			return err
		}
		l, err := r.next()
		if errors.Is(err, io.EOF) {
			return r.endCommit(Unsealed)
		}
		if err != nil {
			return err
		}
		if err := r.take(&l); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) take(l *line) error {
	if s := l.seal(); s != nil {
		if r.newer != nil && !bytes.Contains(s.Hints, r.newerHint) {
			r.newer = nil
			r.unreadable = damage(r.newerAt, "the line is unreadable")
		}
		return r.endCommit(Sealed)
	}
	rec := l.record()
	switch {
	case rec != nil && rec.Index < r.repeated:
	case rec != nil:
		if rec.Kind == KindRecovered {
			r.unreadable = nil
		}
		r.index = rec.Index + 1
		r.add(rec, l.size)
	case l.newer() != nil && r.newer == nil:
		hash := l.hash()
		r.newerAt, r.newerHint, r.newerHeld = r.at(r.index, findID(l.data)), hash[:hintSize], len(r.held)
		r.newer = fmt.Errorf("%v: %w", r.newerAt, l.newer())
	case !l.torn() && r.unreadable == nil:
		r.unreadable = damage(r.at(r.index, findID(l.data)), "the line is unreadable")
	}
	return nil
}

func (r *reader) endCommit(state State) error {
	if r.newer != nil {
		r.held = r.held[:min(r.newerHeld, len(r.held))]
		state = Unsealed
	}
	r.release(state)
	if r.unreadable != nil && !r.stopped {
		r.stopped = !r.report(r.unreadable)
	}
	r.unreadable = nil
	return r.newer
}
