package undo

import (
	"slices"
	"strings"
	"time"
)

// A recovery is the taking back of what a kill had cut short: an undo finished, or an apply reversed.
// Whoever then asks for an undo of the workspace's newest call means that, and not the call before.
type recovery struct {
	time    time.Time
	ofApply bool
}

// anyWorkspace is what the steps of an earlier release give, since they name none.
const anyWorkspace = ""

// workspaces returns those of a plan's calls, as the path of the first record of its steps.
func (p *plan) workspaces() string {
	var all []string
	for _, part := range p.parts {
		all = append(all, part.Workspace)
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), "\x00")
}

// recover ends an undo whose process died.
func (s *Store) recover() error {
	if !s.isUndoing() {
		return nil
	}
	records, _ := readRecords(s.path(undoingFolder, stepsFile)) // unwind says what is wrong with them
	isDone, _, err := s.unwind("undo.recovered")
	if len(records) == 0 {
		return err
	}
	for workspace := range strings.SplitSeq(records[0].path, "\x00") {
		s.takeRecovery(workspace)
		if isDone {
			s.recoveries.Store(workspace, recovery{time: time.Now()})
		}
	}
	return err
}

// takeRecovery returns a workspace's recovery, once.
func (s *Store) takeRecovery(workspace string) (r recovery, ok bool) {
	for _, key := range []string{anyWorkspace, workspace} {
		if found, has := s.recoveries.LoadAndDelete(key); has {
			r, ok = found.(recovery)
		}
	}
	return r, ok
}

// standsForUndo is false once any process has made a change since, or if an apply left nothing to undo.
func (r recovery) standsForUndo(calls []*journal, workspace string) bool {
	has := func(sel Selection) bool {
		parts, _ := sel.matching(calls, workspace) // the next undo says what cannot be read
		return len(parts) > 0
	}
	return !has(Selection{Since: r.time}) && (!r.ofApply || has(Selection{}))
}

func (r recovery) report() Report {
	note := "an undo that was cut short is now complete"
	if r.ofApply {
		note = "an apply that was cut short is now reversed"
	}
	notes := []string{note + "; nothing more was undone"}
	return Report{Calls: []Summary{}, Restored: []string{}, Removed: []string{}, Notes: notes}
}
