package flow

import (
	"context"
	"math"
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
func (c *Conversation) Expose(ctx context.Context, by int64, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	var charges []delegation.Charge
	for _, name := range names {
		charges = append(charges, c.unlimited(c.exposed(name), by))
	}
	_, err := c.add(ctx, charges...)
	return err
}

func (c *Conversation) unlimited(counter string, amount int64) delegation.Charge {
	return delegation.Charge{Counter: counter, Amount: amount, Limit: math.MaxInt64, Keep: c.untilEnd()}
}

// IsStopped reports whether exposed work has been asked to stop since an earlier reading.
func (l Label) IsStopped(since Label) bool { return l.stops != since.stops }

// StopOthers returns once no work is exposed to a label that is set, but for own pieces of the
// caller's. seen is a reading from after it was set. The caller's own work is not to take
// this request for one to itself, so the result is before, with that allowed for.
//
// Work that does not answer has lost its host, and with that its processes. It is forgotten.
func (c *Conversation) StopOthers(ctx context.Context, name string, own int64, seen, before Label) (Label, error) {
	if seen.exposed <= own {
		return before, nil
	}
	before.stops++
	if _, err := c.add(ctx, c.unlimited(c.stops(name), 1)); err != nil {
		return before, err
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		select {
		case <-ctx.Done():
			return before, context.Cause(ctx)
		case <-time.After(LookEvery / 5):
		}
		values, err := c.read(ctx, []string{c.exposed(name)})
		if err != nil || values[0] <= own {
			return before, err
		}
		seen.exposed = values[0]
	}
	return before, c.Expose(ctx, own-seen.exposed, name)
}
