package stage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
)

const applyLabel = "staged.apply"

// Apply makes all of the changes real, or none. It needs no token in ctx: each
// change is decided, approved, charged and logged under the token that made it,
// which may have ended or expired but must not have been revoked. A refusal
// matches capability.ErrDenied or [ErrConflict], costs nothing and keeps the stage.
//
// If check is not nil, it must pass first. Changes to the stage wait from then on,
// so what is applied is what was checked; check itself must make none. See
// exectool.Cmd.RunOn.
func (s *Stage) Apply(ctx context.Context, check func() error) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	release, err := s.borrow()
	if err != nil {
		return err
	}
	defer release()
	if err := s.bindStore(ctx); err != nil {
		return err
	}
	if check != nil {
		if err := s.plan().verify(ctx); err != nil {
			return err
		}
		if err := check(); err != nil {
			return fmt.Errorf("the check did not pass: %w", err)
		}
	}
	// A build on the host may have come since the files were written.
	_, err = s.apply(ctx, time.Now(), func(author tools.Author, action tools.Action) (*tools.Op, error) {
		return s.store.guard.BeginAs(ctx, author, s.id, action)
	})
	return err
}

// apply gives each file the time modified, or its own if that is zero.
func (s *Stage) apply(ctx context.Context, modified time.Time, begin func(tools.Author, tools.Action) (*tools.Op, error)) (isNew bool, err error) {
	if phaseOf(s.dir()) != idle {
		return false, errUnsettled
	}
	p := s.plan()
	p.modified = modified
	err = p.verify(ctx)
	var ops []*tools.Op
	var actions []tools.Action
	for number, author := range s.authors {
		if action := s.actionOf(number, p.entries); err == nil && len(action.Effects) > 0 {
			var op *tools.Op
			if op, err = begin(author, action); err == nil {
				ops, actions = append(ops, op), append(actions, action)
			}
		}
	}
	// Approvals and copying take time, in which a token can be revoked.
	stillAllowed := func() error {
		for i, op := range ops {
			if err := s.store.guard.Check(op.Context(), tools.Action{Effects: actions[i].Effects[:1]}); err != nil {
				return err
			}
		}
		return nil
	}
	untouched := true
	if err == nil {
		untouched, err = p.run(ctx, stillAllowed)
	}
	var unlogged error
	for _, op := range ops {
		unlogged = errors.Join(unlogged, op.End(tools.Result{Err: err, Undone: untouched}))
	}
	if err != nil {
		return false, err
	}
	s.mu.Lock()
	s.losses = p.lost
	s.mu.Unlock()
	return true, errors.Join(unlogged, s.store.logLosses(ctx, p.lost), p.finish())
}

// actionOf returns all that one author has to answer for.
func (s *Stage) actionOf(author int, entries []*entry) tools.Action {
	action := tools.Action{Label: applyLabel, Args: fmt.Appendf(nil, `{"stage":%q}`, s.id)}
	var deleted, created []Node
	var written int64
	for _, e := range entries {
		i := slices.IndexFunc(e.Parts, func(p part) bool { return p.Author == author })
		if i < 0 {
			continue
		}
		p := e.Parts[i]
		if p.Deleted {
			deletion := effect(capability.EffectDelete, e.path(), e.Before)
			deletion.Before = e.Before.Digest
			action.Effects, deleted = append(action.Effects, deletion), append(deleted, e.Before)
		}
		if p.Wrote.Kind == Absent || p.Leads {
			continue
		}
		write := effect(capability.EffectWrite, e.path(), p.Wrote)
		write.Before, write.After = e.Before.Digest, p.Wrote.Digest
		action.Effects = append(action.Effects, write)
		if e.Before.Kind == Absent {
			created = append(created, p.Wrote)
		} else if p.Wrote.Digest != e.Before.Digest {
			written += p.Wrote.Size
		}
	}
	action.Usage = usageOf(deleted, created)
	action.Usage[capability.BytesWritten] += written
	return action
}

// usageOf counts nothing for a file that only moved, as the file tools do.
func usageOf(deleted, created []Node) delegation.Usage {
	usage, gone := delegation.Usage{}, map[Node]int{}
	for _, n := range deleted {
		if n.Kind != Folder {
			gone[n]++
			usage[capability.FilesDeleted]++
		}
	}
	for _, n := range created {
		if gone[n] > 0 {
			gone[n]--
			usage[capability.FilesDeleted]--
		} else {
			usage[capability.BytesWritten] += n.Size
		}
	}
	return usage
}

func effect(kind capability.Kind, name string, n Node) tools.Effect {
	return tools.Effect{Effect: capability.Effect{Kind: kind, Target: name, Dir: n.Kind == Folder}, Size: n.Size}
}
