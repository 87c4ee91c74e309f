package capability

import (
	"fmt"
	"slices"
)

// A holder chooses both its link's constraints and its arguments. Most rules share
// one reading of an argument. Those that look inside one, or run a regex on it,
// cannot, so their work is capped.
const (
	// maxCost bounds what one argument's constraint does for each byte, and with
	// that the work of comparing two links.
	maxCost = 4096
	// maxWork bounds cost times size, at about a second.
	maxWork = 1 << 27
)

var errCost = fmt.Errorf("the constraint is too complex: its regexes and parts come to over %d steps; "+
	"use length in place of a large repeat count", maxCost)

// cappedCost is the cost of r, or 0 if it has no part whose work needs a cap.
func cappedCost(r rule) int {
	if !readsAnew(r) {
		return 0
	}
	return cost(r)
}

func readsAnew(r rule) bool {
	switch r.(type) {
	case fields, each, length, regex, email:
		return true
	}
	return slices.ContainsFunc(partsOf(r), readsAnew)
}

// cost estimates the steps that r takes for each byte of a value.
func cost(r rule) int {
	const reading = 4
	steps := 0
	switch r := r.(type) {
	case regex:
		steps = r.size
	case notOneOf:
		steps = len(r)
	case contains:
		steps = len(r)
	case urlSet:
		steps = len(r)
	case pathRule:
		steps = len(r.roots) + reading*len(r.exceptions)
	case programRule:
		steps = len(r.roots)
	case fields:
		for _, c := range r.named { // each reads other bytes
			steps = max(steps, cost(c.rule))
		}
	default:
		for _, part := range partsOf(r) {
			steps += cost(part)
		}
	}
	return reading + steps
}

// isTooCostly reports whether v is larger than r may be asked about.
func isTooCostly(r rule, v value) bool {
	return v.size() > maxWork/maxCost && int64(cappedCost(r))*int64(v.size()) > maxWork
}
