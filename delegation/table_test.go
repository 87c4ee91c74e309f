package delegation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAListingAgreesWithAScanAndLooksAtFewNames(t *testing.T) {
	var tb table
	now := time.Now()
	for i := range 5000 {
		now = now.Add(time.Second)
		tb.set(fmt.Sprint(rand.N(3000)), counter{rand.Int64N(3), now.Add(rand.N(time.Hour))})
		if i%700 == 0 {
			tb.sweep(now)
		}
		if i%50 != 0 {
			continue
		}
		prefix := fmt.Sprint(rand.N(40))
		var want []string
		for name, c := range tb.counters {
			if strings.HasPrefix(name, prefix) && c.value > 0 && !c.expired(now) {
				want = append(want, name)
			}
		}
		got := tb.list(prefix, now)
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Fatalf("%q: got %q, want %q", prefix, got, want)
		}
		if len(tb.unsorted) > maxUnsorted || len(tb.sorted)+len(tb.unsorted) != len(tb.counters) {
			t.Fatalf("%d counters have %d sorted names and %d others", len(tb.counters), len(tb.sorted), len(tb.unsorted))
		}
	}
}

func TestACounterForEverGoesOnceItIsRefunded(t *testing.T) {
	var tb table
	now := time.Now()
	for _, c := range []Charge{
		{"cleared", 1, 1, 0}, {"cleared", -1, 1, time.Second},
		{"part", 2, 2, 0}, {"part", -1, 2, time.Second},
		{"again", 1, 1, 0}, {"again", -1, 1, time.Second}, {"again", 1, 1, 0},
	} {
		changed, _ := tb.counters.charged([]Charge{c}, now)
		tb.set(c.Counter, changed[c.Counter])
	}
	tb.sweep(now.Add(2 * retention))
	if len(tb.counters) != 2 || tb.counters["part"].value != 1 || tb.counters["again"].value != 1 {
		t.Errorf("left: %v", tb.counters)
	}
}
