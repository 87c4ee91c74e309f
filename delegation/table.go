package delegation

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// maxUnsorted is how many names a listing may look through before they are put in order.
const maxUnsorted = 256

// A table is counters that can be listed by prefix. Each name is in sorted or in unsorted.
// The zero table is empty.
type table struct {
	counters         counters
	sorted, unsorted []string
}

func (t *table) set(name string, c counter) {
	if t.counters == nil {
		t.counters = counters{}
	}
	before := len(t.counters)
	t.counters[name] = c
	if len(t.counters) > before {
		t.unsorted = append(t.unsorted, name)
	}
}

// raise makes each counter at least as high, and as lasting, as in others.
func (t *table) raise(others counters) {
	for name, other := range others {
		c, ok := t.counters[name]
		if !ok || other.until.IsZero() || c.expired(other.until) {
			c.until = other.until
		}
		c.value = max(c.value, other.value)
		t.set(name, c)
	}
}

func (t *table) sweep(now time.Time) {
	hasExpired := func(name string) bool { return t.counters[name].expired(now) }
	t.sorted = slices.DeleteFunc(t.sorted, hasExpired)
	t.unsorted = slices.DeleteFunc(t.unsorted, hasExpired)
	maps.DeleteFunc(t.counters, func(_ string, c counter) bool { return c.expired(now) })
}

func (t *table) list(prefix string, now time.Time) []string {
	if len(t.unsorted) > maxUnsorted {
		t.merge()
	}
	first, _ := slices.BinarySearch(t.sorted, prefix)
	end := first
	for end < len(t.sorted) && strings.HasPrefix(t.sorted[end], prefix) {
		end++
	}
	return slices.DeleteFunc(slices.Concat(t.sorted[first:end], t.unsorted), func(name string) bool {
		return !strings.HasPrefix(name, prefix) || t.counters[name].value == 0 || t.counters[name].expired(now)
	})
}

// merge moves the unsorted names to their places.
func (t *table) merge() {
	slices.Sort(t.unsorted)
	merged := make([]string, 0, len(t.counters))
	rest := t.sorted
	for _, name := range t.unsorted {
		before, _ := slices.BinarySearch(rest, name)
		merged = append(append(merged, rest[:before]...), name)
		rest = rest[before:]
	}
	merged = append(merged, rest...)
	t.sorted = merged
	t.unsorted = nil
}
