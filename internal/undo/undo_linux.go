package undo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// withCalls runs f as the store's only user, once the calls that have died are sealed.
func (s *Store) withCalls(f func(calls []*journal, unreadable error) error) error {
	if s == nil {
		return ErrOff
	}
	if _, err := os.Lstat(s.dir); errors.Is(err, fs.ErrNotExist) {
		return f(nil, nil)
	}
	return s.locked(func() error {
		s.sealDead()
		return f(s.calls())
	})
}

// List returns the calls that a selection names, oldest first. For the zero Selection, those are
// all of the workspace's. If some cannot be read, it returns the others with the error.
func (s *Store) List(workspace string, sel Selection) ([]Summary, error) {
	summaries := []Summary{}
	err := s.withCalls(func(calls []*journal, unreadable error) error {
		s.retracted.Delete(workspace) // the user now sees which call is the newest
		parts, err := sel.matching(calls, workspace)
		for _, p := range parts {
			summaries = append(summaries, p.summary())
		}
		return errors.Join(err, unreadable)
	})
	return summaries, err
}

// withPlan runs f as the store's only user, with the plan for a selection.
func (s *Store) withPlan(workspace string, sel Selection, f func(*plan) error) error {
	return s.withCalls(func(calls []*journal, unreadable error) error {
		s.retracted.Delete(workspace)
		parts, err := sel.choose(calls, workspace)
		shared := sel.sharedNote(calls)
		if err != nil && shared != "" {
			err = fmt.Errorf("%w; %s", err, shared)
		}
		// Unless the selection has found its call by id, it may mean one that cannot be read.
		if unreadable != nil && (err != nil || sel.ID == "") {
			return unreadable
		} else if err != nil {
			return err
		}
		p, err := newPlan(parts, calls)
		if err != nil {
			return err
		}
		if s.wasPruned(sel, calls, workspace) {
			p.report.Notes = append(p.report.Notes, "some earlier calls are no longer kept, and their changes stay")
		}
		if shared != "" {
			p.report.Notes = append(p.report.Notes, shared)
		}
		return f(p)
	})
}

// Undo takes back all that a selection names, or fails and takes back none of it. If it
// fails only to log or to clear up, it returns the report with the error.
func (s *Store) Undo(ctx context.Context, workspace string, sel Selection) (report Report, err error) {
	if s != nil && s.isUndoing() { // taking the lock settles one that was killed since the Store was opened
		if err := s.locked(func() error { return nil }); err != nil {
			return Report{}, err
		}
	}
	if settled := s.justSettled(workspace); settled != "" && sel.isNewest() {
		note := settled + "; nothing more was undone"
		return Report{Calls: []Summary{}, Restored: []string{}, Removed: []string{}, Notes: []string{note}}, nil
	}
	err = s.withPlan(workspace, sel, func(p *plan) (err error) {
		report, err = s.apply(ctx, p)
		return err
	})
	return report, err
}

// justSettled says, once, what the Store's last act was, if that took back what a kill had cut short.
// Whoever asks for an undo then means that, and not the call before, unless any process has made a change since.
func (s *Store) justSettled(workspace string) string {
	if s == nil {
		return ""
	}
	finished := s.finished.Swap(nil)
	retracted, wasRetracted := s.retracted.LoadAndDelete(workspace)
	has := func(sel Selection) bool {
		calls, _ := s.List(workspace, sel)
		return len(calls) > 0
	}
	switch {
	case finished != nil && !has(Selection{Since: *finished}):
		return "an undo that was cut short is now complete"
	case wasRetracted && has(Selection{}) && !has(Selection{Since: retracted.(time.Time)}):
		return "an apply that was cut short is now reversed"
	}
	return ""
}

// Preview says what [Store.Undo] would do, and changes no file.
func (s *Store) Preview(workspace string, sel Selection) (report Report, differences []Difference, err error) {
	err = s.withPlan(workspace, sel, func(p *plan) error {
		report, differences = p.report, p.differences()
		return nil
	})
	return report, differences, err
}

// TakeBack undoes one call that has ended, and not the other parts of what it is part of.
// It fails with [ErrOff] for a nil Store, and with [ErrConflict] if someone else has changed
// one of the call's paths. It is no error if the call changed nothing.
func (s *Store) TakeBack(ctx context.Context, id string) (left Remains, err error) {
	err = s.withCalls(func(calls []*journal, unreadable error) error {
		i := slices.IndexFunc(calls, func(j *journal) bool { return j.ID == id })
		if i < 0 {
			return unreadable
		}
		j := calls[i]
		if err := j.load(); err != nil {
			return err
		}
		if j.running {
			return ErrRunning
		}
		if len(j.events) == 0 {
			return nil
		}
		p, err := newPlan([]part{{journal: j}}, calls)
		if err != nil {
			return err
		}
		if _, err := s.apply(ctx, p); err != nil {
			return err
		}
		left.Paths = p.spared
		for _, name := range p.spared {
			if found, _ := (Name{Path: name}).look(); found.isFile() {
				left.BytesWritten += found.size
			} else if !found.exists() {
				left.FilesDeleted++
			}
		}
		return nil
	})
	return left, err
}

// Retract drops the calls with a summary that were killed in the middle of a change. It is for
// whoever reverses that change, since a later edit could pass for it. That stands for the
// workspace's next undo of the newest call, unless something else comes first.
func (s *Store) Retract(workspace, summary string) error {
	return s.withCalls(func(calls []*journal, _ error) (err error) {
		s.retracted.Store(workspace, time.Now())
		for _, j := range calls {
			if j.Summary == summary && j.load() == nil && !j.running && len(j.doubted) > 0 {
				err = errors.Join(err, forget(j.dir))
			}
		}
		return err
	})
}

// apply carries out a plan, and logs it before and after.
func (s *Store) apply(ctx context.Context, p *plan) (Report, error) {
	var ids []string
	for _, part := range p.parts {
		id := part.ID
		if first := part.from(part.start)[0]; first.index > part.events[0].index {
			id += " since " + time.Unix(0, first.time).UTC().Format(time.RFC3339)
		}
		ids = append(ids, id)
	}
	text := strings.Join(ids, ", ")
	if err := s.log("undo", text); err != nil {
		return Report{}, fmt.Errorf("the undo could not be logged: %w", err)
	}
	err := s.restore(ctx, p, text)
	isDone, notes, unwindErr := s.unwind("undo.ended")
	if !isDone {
		for _, note := range notes {
			err = errors.Join(err, errors.New(note))
		}
		return Report{}, errors.Join(err, unwindErr)
	}
	p.report.Notes = append(p.report.Notes, notes...)
	return p.report, unwindErr
}

// restore takes a plan's steps, and commits them by putting those that clear up in their place.
func (s *Store) restore(ctx context.Context, p *plan, text string) error {
	if err := os.Mkdir(s.path(undoingFolder), 0o700); err != nil {
		return err
	}
	if err := s.writeSteps(record{kind: kindUndo, other: text}); err != nil {
		return err
	}
	stack, err := s.openSteps()
	if err != nil {
		return err
	}
	r := restorer{plan: p, ctx: ctx, steps: stack, done: map[identity]bool{}, remade: map[*node]bool{}}
	last, err := r.restore()
	if err := errors.Join(err, stack.file.Close()); err != nil {
		return err
	}
	return s.writeSteps(slices.Concat([]record{{kind: kindCommit, other: text}}, last)...)
}
