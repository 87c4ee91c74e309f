package stage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

func (p *plan) finishOrUndo(ctx context.Context) (outcome string, err error) {
	if phaseOf(p.dir()) == applied {
		outcome = "applied"
		if untidy := p.finish(); untidy != nil {
			outcome = untidy.Error() // the tree is new all the same
		}
		return outcome, nil
	}
	_ = p.store.guard.Undo().Retract(p.callSummary()) // undo may be off, and the tree must be settled anyway
	kept, err := p.undo(ctx)
	if kept != nil {
		return fmt.Sprintf("undone, but for paths that have changed since, whose old content is in %q", kept), err
	}
	return "undone", err
}

// undo takes the tree back to old, and can be cut short and run again. It leaves
// a path that someone has changed since, and returns the backups of those.
func (p *plan) undo(ctx context.Context) (kept []string, err error) {
	if phaseOf(p.dir()) == swapping {
		if kept, err = p.swapBack(ctx); err != nil {
			return nil, err
		}
		if err := p.advance(swapping, preparing); err != nil {
			return nil, err
		}
	}
	for _, w := range p.swaps {
		if err := removeAll(w.draft); err != nil {
			return nil, err
		}
		step()
	}
	if err := p.syncFolders(); err != nil {
		return nil, err
	}
	if err := os.Remove(p.dir() + string(preparing)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return kept, nil
}

func (p *plan) swapBack(ctx context.Context) (kept []string, err error) {
	for _, e := range p.modes {
		if found, _ := describe(ctx, e.path()); found == e.After {
			if err := setFolderMode(e.path(), e.Before.Mode); err != nil {
				return nil, err
			}
			step()
		}
	}
	for _, w := range slices.Backward(p.swaps) {
		if err := w.withdraw(ctx); err != nil {
			return nil, err
		}
		if backup, err := lstat(w.backup); err != nil {
			return nil, err
		} else if backup == nil {
			continue
		}
		if err := move(w.backup, w.path); errors.Is(err, fs.ErrExist) {
			kept = append(kept, w.backup)
		} else if err != nil {
			return nil, err
		}
	}
	return kept, nil
}

// withdraw takes a draft out of place again, if it is there as it was made.
func (w swap) withdraw(ctx context.Context) error {
	if draft, err := lstat(w.draft); err != nil || draft != nil || w.entries[0].After.Kind == Absent {
		return err
	}
	if err := w.compare(ctx, w.path, after); errors.Is(err, ErrConflict) {
		return nil
	} else if err != nil {
		return err
	}
	return move(w.path, w.draft)
}
