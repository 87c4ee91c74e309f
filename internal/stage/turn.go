package stage

import (
	"context"
	"errors"
	"fmt"
)

// BetweenApplies runs f while no stage is being applied, and none is left half applied. An undo
// needs that, or it could carry off an apply's drafts, or take back one that has yet to be reversed.
func BetweenApplies(s *Store, f func() error) error {
	if !supported || !exists(s.dir) {
		return f()
	}
	unlock, err := lock(s.dir, true)
	if err != nil {
		return err
	}
	defer unlock()
	names, err := s.names()
	for _, name := range names {
		err = errors.Join(err, s.recover(name))
	}
	if err != nil {
		return err
	}
	return f()
}

func isApplying(dir string) bool { return phaseOf(dir) != idle && exists(dir+manifestFile) }

// recover ends a stage's apply, if it has one, and logs how. The caller holds the store's
// lock, as an apply does from first to last, so this one was cut short.
func (s *Store) recover(id string) error {
	ctx, dir := context.Background(), s.dir+"/"+id
	if !isApplying(dir) {
		return nil
	}
	var outcome string
	stage, err := s.load(id)
	if err == nil {
		outcome, err = stage.plan().finishOrUndo(ctx)
	}
	if err == nil {
		err = s.guard.Note(ctx, "staged.recovered", id+": "+outcome)
	}
	if err != nil {
		return fmt.Errorf("an apply was cut short and cannot be settled: %w; "+
			"mend that, or remove %s to leave the files as they are", err, dir)
	}
	return nil
}
