package flow

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/writlet/writlet/delegation"
)

const (
	// LookEvery is how often exposed work must look whether it is to stop.
	LookEvery = 50 * time.Millisecond
	// LookTime is how long it may wait for the store, before it stops anyway.
	LookTime = 2 * time.Second
	// patience is longer than any work that is alive takes to look and to stop.
	patience = 4 * time.Second
)

// Expose counts one more piece of work as exposed to each label, or one fewer.
// A reader's work is exposed to its parent's labels too.
func (c *Conversation) Expose(ctx context.Context, by int64, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	var charges []delegation.Charge
	for _, name := range names {
		for _, key := range c.keys() {
			charges = append(charges, c.unlimited(exposedTo(key, name), by))
		}
	}
	_, err := c.add(ctx, charges...)
	return err
}

// Release ends the exposure of work that last found, at looked, that it could go on. Work that has taken so
// long since may have been forgotten, and would take another's count. So it is left for a read to forget.
func (c *Conversation) Release(ctx context.Context, looked time.Time, names ...string) error {
	left := patience - LookEvery - time.Since(looked)
	if left <= 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), left)
	defer cancel()
	return c.Expose(ctx, -1, names...)
}

func (c *Conversation) unlimited(counter string, amount int64) delegation.Charge {
	return delegation.Charge{Counter: counter, Amount: amount, Limit: math.MaxInt64, Keep: c.untilEnd()}
}

// IsStopped reports whether exposed work has been asked to stop since an earlier reading.
func (l Label) IsStopped(since Label) bool { return l.stops != since.stops }

var (
	// ErrStopped says that work was asked to stop while it waited for others to.
	ErrStopped = errors.New("another read is waiting for it to stop")
	// ErrCleared says that work may have begun meanwhile which was not asked to stop, and must not be forgotten.
	ErrCleared = errors.New("the label was cleared while the read waited")
)

// StopOthers returns once no work is exposed to a label that is set, but for the caller's own, which
// has been exposed to the labels in exposed since the reading before. seen is from after the label was
// set. The caller's work is not to take this request for one to itself, so before is changed to allow for it.
//
// Work that does not answer has lost its host, and with that its processes. It is forgotten. So the
// caller answers while it waits, with [ErrStopped]: two that waited for each other would both go on.
func (c *Conversation) StopOthers(ctx context.Context, name string, seen Label, before State, exposed []string) error {
	own := int64(0)
	if slices.Contains(exposed, name) {
		own = 1
	}
	if seen.exposed <= own {
		return nil
	}
	allowing := before[name]
	allowing.stops++
	before[name] = allowing
	if _, err := c.add(ctx, c.unlimited(stopsOf(c.own, name), 1)); err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(LookEvery / 5):
		}
		now, _, err := c.Read(ctx, nil)
		if seen = now[name]; err != nil || seen.exposed <= own {
			return err
		}
		if slices.ContainsFunc(exposed, func(label string) bool { return now[label].IsStopped(before[label]) }) {
			return ErrStopped
		}
		if !seen.IsOwn {
			return ErrCleared
		}
	}
	_, err := c.add(ctx, c.unlimited(exposedTo(c.own, name), own-seen.exposed))
	return err
}
