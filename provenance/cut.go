package provenance

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// delivered returns how much of the log its sink has, or limit if there is no sink.
func (a *archiver) delivered(limit int64) (int64, error) {
	if _, err := os.Lstat(filepath.Join(a.dir, bookmarkFile)); errors.Is(err, fs.ErrNotExist) {
		return limit, nil
	}
	at, err := loadBookmark(a.dir)
	for try := 1; err != nil && try < headTries; try++ { // a read may meet a write half way
		at, err = loadBookmark(a.dir)
	}
	return at.Size, err
}

// findCut verifies the log, shows it to the carrier, and returns the end of the last
// commit that may leave. That is the zero position if none may.
func (a *archiver) findCut(ctx context.Context, size int64, c Carrier) (cut position, _ error) {
	delivered, err := a.delivered(size)
	if err != nil {
		return cut, err
	}
	var pending []Record
	leaves := true
	show := func() error {
		for _, r := range pending {
			if err := c.See(r, leaves); err != nil {
				return err
			}
		}
		pending = pending[:0]
		return nil
	}
	v, err := newVerifier(a.dir, VerifyConfig{Key: a.keys.public, Each: func(r Record) error {
		pending = append(pending, r)
		return nil
	}})
	if err != nil {
		return cut, err
	}
	defer v.close()
	isRecent := func(r Record) bool { return r.State != Carried && !r.Time.Before(a.Before) }
	_, err = v.run(ctx, func() error {
		if v.records.partial != nil {
			return nil // no record is split
		}
		isOld := leaves && v.report.Size <= size && !slices.ContainsFunc(pending, isRecent)
		leaves = isOld && v.report.Size <= delivered
		a.Undelivered = a.Undelivered || isOld && !leaves
		if leaves {
			cut = position{v.report.Size, slices.Clone(v.commit.edge.Hashes), v.first, v.offset, v.number}
		}
		return show()
	})
	if err != nil {
		return cut, err
	}
	leaves = false
	return cut, show()
}

// findUnverifiedCut is findCut, but verifies only what stays, and the last commit that leaves.
func (a *archiver) findUnverifiedCut(ctx context.Context, size int64, c Carrier) (cut position, _ error) {
	delivered, err := a.delivered(size)
	if err != nil {
		return cut, err
	}
	v, err := newVerifier(a.dir, VerifyConfig{Key: a.keys.public, Each: func(r Record) error {
		if r.State == Carried {
			return nil
		}
		return c.See(r, false)
	}})
	if err != nil {
		return cut, err
	}
	defer v.close()
	r := &reader{cursor: v.over(v.firsts...), report: func(error) bool { return true }}
	defer r.close()
	if cut, err = v.skipTo(ctx, a.Before); err != nil {
		return cut, err
	}
	if cut.Size > min(size, delivered) {
		return cut, errors.New("those records are too new, or its sink lacks them: choose an earlier time")
	}
	var seeErr error
	r.yield = func(rec *Record) bool {
		seeErr = c.See(*rec, true)
		return seeErr == nil
	}
	for i := 0; i < len(v.start.carried) && seeErr == nil; i++ {
		r.yield(&v.start.carried[i])
	}
	for cut.Size > 0 && (r.first != cut.Segment || r.offset != cut.Offset) {
		l, err := r.next()
		if err == nil && seeErr == nil {
			err = r.take(&l)
		}
		if err = errors.Join(err, seeErr, ctx.Err()); err != nil {
			return cut, err
		}
	}
	if r.assembler.partial != nil {
		return cut, errors.New("a record would be split there: choose another time")
	}
	_, err = v.run(ctx, func() error { return nil })
	return cut, errors.Join(seeErr, err)
}
