package stage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop/guarded"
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
	s.editing.Lock()
	defer s.editing.Unlock()
	release, err := s.holdBriefly()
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
	return s.apply(ctx)
}

func (s *Stage) apply(ctx context.Context) (err error) {
	if phaseOf(s.dir()) != idle {
		return errUnsettled
	}
	p := s.plan()
	p.modified = time.Now() // a build on the host may have come since the files were written
	err = p.verify(ctx)
	ops := make([]*tools.Op, len(s.authors)) // nil for an author who has nothing to answer for
	for number, author := range s.authors {
		action := s.actionOf(number, p.entries)
		if err == nil && len(action.Effects) > 0 {
			ops[number], err = s.store.guard.BeginAs(ctx, author, s.id, action)
		}
	}
	untouched := true
	if err == nil {
		untouched, err = p.run(ctx, ops, func() error { return p.stillAllowed(ops) })
	}
	var unlogged error
	for _, op := range ops {
		if op != nil {
			unlogged = errors.Join(unlogged, op.End(tools.Result{Err: err, Undone: untouched}))
		}
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.losses = p.lost
	s.mu.Unlock()
	return errors.Join(unlogged, s.store.logLosses(ctx, p.lost), p.finish())
}

// stillAllowed puts each change to package fileop, under its author's op, just before
// the tree changes. Approvals and copying take time, in which a token can be revoked,
// and the stage may have been made by a release with other rules for names.
func (p *plan) stillAllowed(ops []*tools.Op) error {
	for author, op := range ops {
		if op == nil {
			continue
		}
		planner := guarded.Planner(op.Context(), p.store.guard, disk.Host{})
		for _, e := range p.entries {
			for _, kinds := range e.changesBy(author) {
				if _, err := planner.DecideChange(e.path(), kinds[0], kinds[1]); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// changesBy returns what one author did to the path, as the kinds before and after each step.
func (e *entry) changesBy(author int) (steps [][2]Kind) {
	p := e.partOf(author)
	if p.Deleted {
		steps = append(steps, [2]Kind{e.Before.Kind, Absent})
	}
	switch p.Wrote.Kind {
	case Absent:
		return steps
	case e.Before.Kind:
		return append(steps, [2]Kind{e.Before.Kind, p.Wrote.Kind})
	}
	// Whoever took the other kind of file away answers for that.
	return append(steps, [2]Kind{Absent, p.Wrote.Kind})
}

// partOf returns the zero part if the author has none.
func (e *entry) partOf(author int) part {
	for _, p := range e.Parts {
		if p.Author == author {
			return p
		}
	}
	return part{}
}

// actionOf returns all that one author has to answer for.
func (s *Stage) actionOf(author int, entries []*entry) tools.Action {
	action := tools.Action{Label: applyLabel, Args: fmt.Appendf(nil, `{"stage":%q}`, s.id)}
	var deleted, replaced, written []node
	for _, e := range entries {
		p := e.partOf(author)
		if p.Deleted {
			deletion := effect(capability.EffectDelete, e.path(), e.Before)
			deletion.Before = e.Before.Digest
			action.Effects = append(action.Effects, deletion)
			deleted = append(deleted, e.Before)
		}
		if p.Wrote.Kind == Absent || p.Leads {
			continue
		}
		write := effect(capability.EffectWrite, e.path(), p.Wrote)
		write.Before, write.After = e.Before.Digest, p.Wrote.Digest
		action.Effects = append(action.Effects, write)
		if p.Wrote.Digest == e.Before.Digest {
			continue
		}
		written = append(written, p.Wrote)
		if e.Before.hasContent() && !p.Deleted {
			replaced = append(replaced, e.Before)
		}
	}
	action.Usage = usageOf(deleted, replaced, written)
	return action
}

// usageOf counts nothing for a file that only moved, as the file tools do. That is one whose
// content is written to one path, and was deleted or replaced at another.
func usageOf(deleted, replaced, written []node) delegation.Usage {
	usage, gone, spare := delegation.Usage{}, map[node]int{}, map[node]int{}
	content := func(n node) node { return node{Kind: n.Kind, Digest: n.Digest} }
	for _, n := range deleted {
		if n.Kind != Folder {
			gone[content(n)]++
			usage[capability.FilesDeleted]++
		}
	}
	for _, n := range replaced {
		spare[content(n)]++
	}
	for _, n := range written {
		switch c := content(n); {
		case gone[c] > 0:
			gone[c]--
			usage[capability.FilesDeleted]--
		case spare[c] > 0:
			spare[c]--
		default:
			usage[capability.BytesWritten] += n.Size
		}
	}
	return usage
}

func effect(kind capability.Kind, name string, n node) tools.Effect {
	return tools.Effect{Effect: capability.Effect{Kind: kind, Target: name, Dir: n.Kind == Folder}, Size: n.Size}
}
