package stage

import (
	"context"
	"errors"
	"fmt"
	"time"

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
	if err := p.verify(ctx); err != nil {
		return err
	}
	ops, err := s.admit(ctx, p.entries)
	untouched := true
	var untidy error
	if err == nil {
		err = BetweenApplies(s.store, func() (err error) {
			if untouched, err = p.run(ctx, ops, func() error { return p.stillAllowed(ops) }); err != nil {
				return err
			}
			s.mu.Lock()
			s.losses = p.lost
			s.mu.Unlock()
			// It is logged before the stage goes, so that a kill leaves a result or a recovery.
			untidy = errors.Join(end(ops, tools.Result{Undone: untouched}), s.store.logLosses(ctx, p.lost), p.finish())
			return nil
		})
	}
	if err != nil {
		_ = end(ops, tools.Result{Err: err, Undone: untouched}) // the first error is the one to act on
		return err
	}
	return untidy
}

func end(ops []*tools.Op, result tools.Result) (err error) {
	for _, op := range ops {
		if op != nil {
			err = errors.Join(err, op.End(result))
		}
	}
	return err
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
