package supervisor

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/writlet/writlet/capability"
)

// A Report is what a command did with the host's files, and what it was refused.
type Report struct {
	// Used has each effect that was allowed, once, by path. Without a trace it leaves
	// out programs and toolchains.
	Used []capability.Effect
	// Changed lists in order the paths that were made, changed or removed, but for
	// those that were made and then removed again.
	Changed []string
	// Existed has those of them at which there was a file before.
	Existed []string
	// These say that a list was too long to keep whole.
	UsedMore, ChangedMore, RefusedMore bool

	// Refused is in the order in which it happened.
	Refused []Refusal
	// Missed are the paths outside the grants that it looked for, as programs do all
	// the time. They seemed absent.
	Missed []capability.Effect

	watched []event
}

// A Refusal is an effect that was not allowed.
type Refusal struct {
	capability.Effect
	Rule string
}

// An event is one entry of a command's record. The record is written as the command
// runs, so that it outlasts a supervisor that is killed.
type event struct {
	outcome outcome
	effect  capability.Effect
	rule    string
}

type outcome byte

const (
	allowed   outcome = iota
	unchanged         // the path is as it was before the command after all
	existed           // a file was at the path before the command changed it
	refused
	missed
	overflowed  // there were too many events like this one
	watched     // the file may be written to; the rule is its stamp before
	refusedMore // there were too many refusals
)

var kinds = []capability.Kind{
	capability.EffectRead, capability.EffectWrite, capability.EffectDelete, capability.EffectExec,
	capability.EffectSocket,
}

func isChange(kind capability.Kind) bool {
	return kind == capability.EffectWrite || kind == capability.EffectDelete
}

// appendTo gives four bytes, and then two texts that each end in NUL.
func (e event) appendTo(b []byte) []byte {
	var isDir byte
	if e.effect.Dir {
		isDir = 1
	}
	b = append(b, byte(e.outcome), byte(slices.Index(kinds, e.effect.Kind)), isDir, byte(e.effect.Facts))
	b = append(append(b, e.effect.Target...), 0)
	return append(append(b, e.rule...), 0)
}

func cutEvent(b []byte) (e event, rest []byte, ok bool) {
	if len(b) < 4 || int(b[1]) >= len(kinds) {
		return event{}, nil, false
	}
	target, rest, _ := bytes.Cut(b[4:], []byte{0})
	rule, rest, ok := bytes.Cut(rest, []byte{0})
	effect := capability.Effect{Kind: kinds[b[1]], Target: string(target),
		Dir: b[2] == 1, Facts: capability.Facts(b[3])}
	return event{outcome(b[0]), effect, string(rule)}, rest, ok
}

// ReadReport sums up a command's record. A last event that was cut short is left out.
func ReadReport(record []byte) Report {
	var r Report
	used := map[capability.Effect]bool{}
	changed := map[string]bool{}
	for e, rest, ok := cutEvent(record); ok; e, rest, ok = cutEvent(rest) {
		switch e.outcome {
		case allowed:
			used[e.effect] = true
			if isChange(e.effect.Kind) {
				changed[e.effect.Target] = true
			}
		case unchanged:
			delete(changed, e.effect.Target)
		case existed:
			r.Existed = append(r.Existed, e.effect.Target)
		case watched:
			r.watched = append(r.watched, e)
		case refused:
			r.Refused = append(r.Refused, Refusal{e.effect, e.rule})
		case missed:
			r.Missed = append(r.Missed, e.effect)
		case refusedMore:
			r.RefusedMore = true
		case overflowed:
			r.UsedMore = true
			r.ChangedMore = r.ChangedMore || isChange(e.effect.Kind)
		}
	}
	r.Changed = slices.Sorted(maps.Keys(changed))
	r.Used = slices.SortedFunc(maps.Keys(used), func(a, b capability.Effect) int {
		return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Kind, b.Kind))
	})
	return r
}
