package stage

import (
	"context"
	"slices"

	"github.com/writlet/writlet/internal/fileop/guarded"
	"github.com/writlet/writlet/internal/undo"
	"github.com/writlet/writlet/tools"
)

// commit makes the tree new. To package undo that is one change, since after a crash too the
// tree has all of it or none.
func (p *plan) commit(ctx context.Context, ops []*tools.Op) error {
	do := func() error {
		if err := p.swapAll(ctx); err != nil {
			return err
		}
		if err := p.advance(swapping, applied); phaseOf(p.dir()) != applied {
			return err
		}
		return nil
	}
	guard := p.store.guard
	lost, err := guard.Undo().Record(p.call(ops), func(r *undo.Recorder) error { return r.Record(do, p.changes()...) })
	for _, name := range lost {
		p.lost = append(p.lost, loss{name, "undo cannot bring back its old content, which is too large or unreadable"})
	}
	return err
}

// call describes the apply. It has only the tasks that all of the authors are under, so that
// undoing one task never takes back another's changes.
func (p *plan) call(ops []*tools.Op) undo.Call {
	call := undo.Call{ID: p.id, Summary: p.callSummary()} // for a stage that needs no one's answer
	var tasks []string
	for i, op := range slices.DeleteFunc(slices.Clone(ops), func(op *tools.Op) bool { return op == nil }) {
		own := guarded.Call(p.store.guard, op, call.Summary)
		if i == 0 {
			call = own
		}
		shared := 0
		for shared < min(len(call.Tasks), len(own.Tasks)) && call.Tasks[shared] == own.Tasks[shared] {
			shared++
		}
		call.Tokens, call.Tasks = own.Tokens[:shared], own.Tasks[:shared]
		tasks = append(tasks, own.Tasks...)
	}
	slices.Sort(tasks)
	hasAll := func(task string) bool { return slices.Contains(call.Tasks, task) }
	call.Sharers = slices.DeleteFunc(slices.Compact(tasks), hasAll)
	call.Workspace = string(p.header.Workspace)
	return call
}

func (p *plan) callSummary() string { return applyLabel + " " + p.id }

// changes returns single changes that have the same result as the swaps.
func (p *plan) changes() (changes []undo.Change) {
	add := func(op undo.Op, e *entry) {
		changes = append(changes, undo.Change{Op: op, At: undo.Name{Path: e.path()}})
	}
	for _, e := range p.modes {
		add(undo.SetMeta, e)
	}
	for _, w := range p.swaps {
		for _, e := range slices.Backward(w.entries) {
			if e.Before.Kind != Absent && e.After.Kind == Absent {
				add(undo.Remove, e)
			}
		}
		for _, e := range w.entries {
			if e.After.Kind != Absent {
				add(undo.Replace, e)
			}
		}
	}
	return changes
}
