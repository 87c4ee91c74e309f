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

// Stops reports whether work that is exposed to names has been asked to stop since an earlier reading.
func (s State) Stops(since State, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return s[name].IsStopped(since[name]) })
}

// LookIfLate is for work that is about to start. If it has been slow to, a read may have taken it for dead
// and gone on, so it looks again. It returns when the work last found that it could go on.
func (c *Conversation) LookIfLate(
	ctx context.Context, looked time.Time, since State, names []string,
) (time.Time, error) {
	began := time.Now()
	if len(names) == 0 || began.Sub(looked) < LookTime/2 {
		return looked, nil
	}
	ctx, cancel := context.WithTimeout(ctx, LookTime)
	defer cancel()
	now, _, err := c.Read(ctx, nil)
	if err != nil {
		return looked, err
	}
	if now.Stops(since, names) {
		return looked, ErrStopped
	}
	return began, nil
}

var (
	// ErrStopped says that work was asked to stop before it started.
	ErrStopped = errors.New("another read is waiting for it to stop")
	// ErrCleared says that work may have begun meanwhile which was not asked to stop, and must not be forgotten.
	ErrCleared = errors.New("the label was cleared, or work forgotten, while the read waited")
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
	for deadline, forgets := time.Now().Add(patience), seen.forgets; ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(LookEvery / 5):
		}
		isLate := time.Now().After(deadline) // an earlier reading may count work that has answered since
		now, _, err := c.Read(ctx, nil)
		if seen = now[name]; err != nil || seen.exposed <= own {
			return err
		}
		if now.Stops(before, exposed) {
			return ErrStopped
		}
		if !seen.IsOwn || seen.forgets != forgets {
			return ErrCleared
		}
		if !isLate {
			continue
		}
		// If the label has been cleared since, or the same work forgotten, what is counted now is other work.
		once := c.unlimited(forgetsOf(c.own, name), 1)
		once.Limit = forgets + 1
		over, err := c.add(ctx, once, c.unlimited(exposedTo(c.own, name), own-seen.exposed))
		if err != nil || over == "" {
			return err
		}
	}
}
