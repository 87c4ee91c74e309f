package capability

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/internal/strictjson"
)

// A Meter is something that a budget counts.
type Meter string

// The meters, besides those of [CallsTo].
const (
	Calls        Meter = "calls"
	FilesDeleted Meter = "files_deleted"
	BytesWritten Meter = "bytes_written"
	BytesSent    Meter = "bytes_sent"
)

const callsToPrefix = string(Calls) + ":"

// CallsTo counts the calls to one tool, named as in a token.
func CallsTo(tool string) Meter { return Meter(callsToPrefix + tool) }

// Limits are the restrictions that a scope cannot state. Those of every link
// in a chain bind, so a child need not restate them and cannot shed them.
type Limits struct {
	// Budgets are the most that a link and all below it may use between them.
	Budgets map[Meter]int64
	// Ask names, as in a token, the tools and effects that need an approval.
	Ask []string
	// Timeout is the longest that one command may run. Zero sets no limit.
	Timeout time.Duration
}

// Err reports a limit that cannot be enforced.
func (l Limits) Err() error {
	for _, meter := range slices.Sorted(maps.Keys(l.Budgets)) {
		known := slices.Contains([]Meter{Calls, FilesDeleted, BytesWritten, BytesSent}, meter)
		if !known && !strings.HasPrefix(string(meter), callsToPrefix) {
			return fmt.Errorf("unknown budget %.64q", meter)
		}
		if n := l.Budgets[meter]; n < 0 || n > strictjson.MaxInteger {
			return fmt.Errorf("budget %.64q must be from 0 to %d", meter, int64(strictjson.MaxInteger))
		}
	}
	if l.Timeout < 0 {
		return errors.New("a timeout cannot be negative")
	}
	return nil
}

// Intersect returns the limits that hold when both l and o do.
func (l Limits) Intersect(o Limits) Limits {
	both := Limits{Budgets: maps.Clone(l.Budgets), Ask: newValueSet(slices.Concat(l.Ask, o.Ask)), Timeout: shorter(l.Timeout, o.Timeout)}
	for meter, n := range o.Budgets {
		if both.Budgets == nil {
			both.Budgets = map[Meter]int64{}
		}
		if held, ok := both.Budgets[meter]; !ok || n < held {
			both.Budgets[meter] = n
		}
	}
	return both
}

// shorter takes zero to mean no limit.
func shorter(a, b time.Duration) time.Duration {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
