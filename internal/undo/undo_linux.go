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
		if sel.isNewest() {
			s.takeRecovery(workspace) // the user now sees which call is the newest
		}
		parts, err := sel.matching(calls, workspace)
		for _, p := range parts {
			summaries = append(summaries, p.summary())
		}
		return errors.Join(err, unreadable)
	})
	return summaries, err
}

// planFor returns the plan for a selection. It is for use within [Store.withCalls].
func (s *Store) planFor(workspace string, sel Selection, calls []*journal, unreadable error) (*plan, error) {
	parts, err := sel.choose(calls, workspace)
	shared := sel.sharedNote(calls)
	if err != nil && shared != "" {
		err = fmt.Errorf("%w; %s", err, shared)
	}
	// Unless the selection has found its call by id, it may mean one that cannot be read.
	if unreadable != nil && (err != nil || sel.ID == "") {
		return nil, unreadable
	} else if err != nil {
		return nil, err
	}
	p, err := newPlan(parts, calls)
	if err != nil {
		return nil, err
	}
	if s.wasPruned(sel, calls, workspace) {
		p.report.Notes = append(p.report.Notes, "some earlier calls are no longer kept, and their changes stay")
	}
	if shared != "" {
		p.report.Notes = append(p.report.Notes, shared)
	}
	return p, nil
}

// Undo takes back all that a selection names, or fails and takes back none of it. If it
// fails only to log or to clear up, it returns the report with the error.
func (s *Store) Undo(ctx context.Context, workspace string, sel Selection) (report Report, err error) {
	err = s.withCalls(func(calls []*journal, unreadable error) error {
		if r, ok := s.takeRecovery(workspace); ok && sel.isNewest() && r.standsForUndo(calls, workspace) {
			report = r.report()
			return nil
		}
		p, err := s.planFor(workspace, sel, calls, unreadable)
		if err == nil {
			report, err = s.apply(ctx, p)
		}
		return err
	})
	return report, err
}

// Preview says what [Store.Undo] would do, and changes no file.
func (s *Store) Preview(workspace string, sel Selection) (report Report, differences []Difference, err error) {
	err = s.withCalls(func(calls []*journal, unreadable error) error {
		if sel.isNewest() {
			s.takeRecovery(workspace) // the next undo is to do what this shows
		}
		p, err := s.planFor(workspace, sel, calls, unreadable)
		if err == nil {
			report, differences = p.report, p.differences()
		}
		return err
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
		s.recoveries.Store(workspace, recovery{time: time.Now(), ofApply: true})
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
	if err := s.writeSteps(record{kind: kindUndo, path: p.workspaces(), other: text}); err != nil {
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
	return s.writeSteps(slices.Concat([]record{{kind: kindCommit, path: p.workspaces(), other: text}}, last)...)
}
