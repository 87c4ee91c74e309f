// Package paired times pieces of work in turns, so that a change in the machine's speed falls on all of them alike.
package paired

import (
	"slices"
	"testing"
	"time"
)

// A Side is one piece of work in a comparison.
type Side struct {
	Name string // part of a metric's unit, so without spaces
	Run  func() error
	// Prepare, if set, runs off the clock before each turn.
	Prepare func() error
}

// Compare gives each side one turn, of batch runs, for every iteration of b. It reports each side's median time for a run
// and, for each side but the baseline, the median and quartiles of its ratio to the baseline in the same round.
func Compare(b *testing.B, batch int, baseline Side, others ...Side) {
	b.Helper()
	sides := append([]Side{baseline}, others...)
	times := make([][]float64, len(sides))
	for round := 0; b.Loop(); round++ {
		for i := range sides {
			at := (i + round) % len(sides) // no side always goes first
			times[at] = append(times[at], turn(b, sides[at], batch))
		}
	}
	b.ReportMetric(0, "ns/op") // the sum of all sides means nothing
	for i, side := range sides {
		b.ReportMetric(quantile(times[i], 0.5), side.Name+"-ns")
		if i == 0 {
			continue
		}
		ratios := make([]float64, len(times[i]))
		for round, took := range times[i] {
			ratios[round] = took / times[0][round]
		}
		b.ReportMetric(quantile(ratios, 0.5), side.Name+"-x")
		b.ReportMetric(quantile(ratios, 0.25), side.Name+"-x-p25")
		b.ReportMetric(quantile(ratios, 0.75), side.Name+"-x-p75")
	}
}

// turn returns the nanoseconds that one run took, on average over the batch.
func turn(b *testing.B, side Side, batch int) float64 {
	b.Helper()
	if side.Prepare != nil {
		if err := side.Prepare(); err != nil {
			b.Fatalf("preparing %s: %v", side.Name, err)
		}
	}
	start := time.Now()
	for range batch {
		if err := side.Run(); err != nil {
			b.Fatalf("%s: %v", side.Name, err)
		}
	}
	return float64(time.Since(start)) / float64(batch)
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}
