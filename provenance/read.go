package provenance

import (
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
}

func read(ctx context.Context, dir string, f Filter, follow bool, yield func(Record, error) bool) {
	c, _, err := newCursor(dir)
	if err != nil {
		yield(Record{}, err)
		return
	}
	defer c.close()
	r := &reader{cursor: c, report: func(err error) bool { return yield(Record{}, err) }}
	r.yield = newMatcher(f, func(rec *Record) bool { return yield(*rec, nil) }).offer

	err = r.toEnd(ctx)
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

func (r *reader) toEnd(ctx context.Context) error {
	for !r.stopped {
		if err := ctx.Err(); err != nil {
			return err
		}
		l, err := r.next()
		if errors.Is(err, io.EOF) {
			r.endCommit(Unsealed)
			break
		}
		if err != nil {
			return err
		}
		if err := r.take(&l); err != nil {
			r.endCommit(Unsealed)
			return err
		}
	}
	return nil
}

func (r *reader) take(l *line) error {
	if l.seal() != nil {
		r.endCommit(Sealed)
	} else if rec := l.record(); rec != nil {
		if rec.Kind == KindRecovered {
			r.unreadable = nil
		}
		r.index = rec.Index + 1
		r.add(rec, l.size)
	} else if err := l.newer(); err != nil {
		return fmt.Errorf("%v: %w", r.at(r.index, findID(l.data)), err)
	} else if !l.torn() && r.unreadable == nil {
		r.unreadable = damage(r.at(r.index, findID(l.data)), "the line is unreadable")
	}
	return nil
}

func (r *reader) endCommit(state State) {
	r.release(state)
	if r.unreadable != nil && !r.stopped {
		r.stopped = !r.report(r.unreadable)
	}
	r.unreadable = nil
}
