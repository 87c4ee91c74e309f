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
	// Undo may be off, and the tree must be settled anyway.
	_ = p.store.guard.Undo().Retract(string(p.header.Workspace), p.callSummary())
	p.wasKilled = true
	outcome = "undone"
	hadSwapped := phaseOf(p.dir()) == swapping
	kept, err := p.undo(ctx)
	if kept != nil {
		outcome += fmt.Sprintf(", but for paths that have changed since, whose old content is in %q", kept)
	}
	var lacking []string
	for _, w := range p.swaps {
		if hadSwapped && w.lacksBackup() && errors.Is(w.compare(ctx, w.path, before), ErrConflict) {
			lacking = append(lacking, w.path)
		}
	}
	if lacking != nil {
		outcome += fmt.Sprintf("; these are not as they were, and their old content is not beside them: %q", lacking)
	}
	return outcome, err
}

func (w swap) lacksBackup() bool { return w.entries[0].Before.Kind != Absent && !exists(w.backup) }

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
		if w.lacksBackup() {
			continue // if someone has cleaned it away, the new content is all that there is
		}
		hasChanged, err := w.withdraw(ctx)
		if err != nil {
			return nil, err
		}
		if backup, err := lstat(w.backup); err != nil {
			return nil, err
		} else if backup == nil {
			continue
		}
		// Only a kill gives someone time to delete the path. Otherwise it is the draft that went missing.
		if hasChanged && p.wasKilled {
			kept = append(kept, w.backup)
		} else if err := move(w.backup, w.path); errors.Is(err, fs.ErrExist) {
			kept = append(kept, w.backup)
		} else if err != nil {
			return nil, err
		}
	}
	return kept, nil
}

// withdraw takes a draft out of place again, if it is there as it was made.
func (w swap) withdraw(ctx context.Context) (hasChanged bool, err error) {
	if draft, err := lstat(w.draft); err != nil || draft != nil || w.entries[0].After.Kind == Absent {
		return false, err
	}
	if err := w.compare(ctx, w.path, after); errors.Is(err, ErrConflict) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	return false, move(w.path, w.draft)
}
