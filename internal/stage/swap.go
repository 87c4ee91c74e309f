package stage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/tools"
)

// A phase is how far an apply has got. It is the name of a file in the stage's
// folder, so that it changes in one step.
type phase string

const (
	idle      phase = ""
	preparing phase = "/preparing" // the tree is old, but may hold drafts
	swapping  phase = "/swapping"  // every draft was made, so one that is missing is in place
	applied   phase = "/applied"   // the tree is new, but may hold backups
)

var errUnsettled = errors.New("an apply of this stage could not be undone; the next start tries again")

// step is called after each thing that an apply does. Tests kill the process there.
var step = func() {}

func phaseOf(dir string) phase {
	for _, p := range []phase{preparing, swapping, applied} {
		if exists(dir + string(p)) {
			return p
		}
	}
	return idle
}

// A plan is how a stage's changes get into the host's tree.
type plan struct {
	*Stage
	entries  []*entry
	swaps    []swap
	modes    []*entry // folders that only change mode
	modified time.Time
	lost     []loss

	wasKilled bool
}

// A swap replaces one path, and all beneath it, by two renames within its folder.
type swap struct {
	path, draft, backup string
	entries             []*entry // the first is for path
}

func (s *Stage) plan() *plan {
	p := &plan{Stage: s, entries: s.table.sorted()}
	for _, e := range p.entries {
		switch last := len(p.swaps) - 1; {
		case last >= 0 && disk.Within(p.swaps[last].path, e.path()):
			p.swaps[last].entries = append(p.swaps[last].entries, e)
		case e.isModeChange():
			p.modes = append(p.modes, e)
		default:
			// File tools refuse names with this prefix.
			beside := path.Join(path.Dir(e.path()), fmt.Sprintf(".writlet-tmp-%s-%d", s.id, last+1))
			p.swaps = append(p.swaps, swap{e.path(), beside + "-new", beside + "-old", []*entry{e}})
		}
	}
	return p
}

func before(e *entry) node { return e.Before }
func after(e *entry) node  { return e.After }

// compare returns nil if what is at top is exactly one side of the swap.
func (w swap) compare(ctx context.Context, top string, side func(*entry) node) error {
	known := map[string]bool{}
	for _, e := range w.entries {
		known[e.path()] = true
	}
	for _, e := range w.entries {
		name := top + e.path()[len(w.path):]
		found, err := describe(ctx, name)
		if err != nil {
			return err
		}
		if found != side(e) {
			return conflict(e.path())
		}
		if found.Kind != Folder {
			continue
		}
		names, err := namesIn(name)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(names, func(base string) bool { return !known[e.path()+"/"+base] }); i >= 0 {
			return conflict(e.path() + "/" + names[i])
		}
	}
	return nil
}

// verify returns nil if the host has all that it had when the changes were staged.
func (p *plan) verify(ctx context.Context) error {
	for _, w := range p.swaps {
		if err := inFolder(path.Dir(w.path), func(string) error { return nil }); isGone(err) {
			return conflict(path.Dir(w.path))
		}
		if err := w.compare(ctx, w.path, before); err != nil {
			return err
		}
	}
	for _, e := range p.modes {
		if found, err := describe(ctx, e.path()); err != nil {
			return err
		} else if found != e.Before {
			return conflict(e.path())
		}
	}
	return nil
}

// run takes the tree from old to new, or on an error tries to leave it old.
func (p *plan) run(ctx context.Context, ops []*tools.Op, stillAllowed func() error) (untouched bool, err error) {
	if len(p.entries) == 0 {
		return true, nil
	}
	// An undo that was cut short must be settled before there are drafts for it to carry off.
	if err := p.store.guard.Undo().Begin(); err != nil {
		return true, err
	}
	// Another apply, or the user, may have come first while this waited for approvals or the lock.
	if err := p.verify(ctx); err != nil {
		return true, err
	}
	for _, do := range []func() error{
		p.begin,
		func() error { return p.prepare(ctx) },
		stillAllowed,
		func() error { return p.advance(preparing, swapping) },
		func() error { return p.commit(ctx, ops) },
	} {
		if err = do(); err != nil {
			break
		}
	}
	if err == nil || phaseOf(p.dir()) == applied {
		return false, nil
	}
	if _, undoErr := p.undo(context.WithoutCancel(ctx)); undoErr != nil {
		return false, errors.Join(err, errUnsettled, undoErr)
	}
	return true, err
}

// begin makes sure that the next start can find all that is about to be done.
func (p *plan) begin() error {
	defer step()
	return errors.Join(
		syncFile(p.dir()+manifestFile),
		os.WriteFile(p.dir()+string(preparing), nil, 0o600),
		syncFile(p.dir()),
		syncFile(p.store.dir),
	)
}

// advance moves to the next phase, once all that was done in this one is on disk.
func (p *plan) advance(from, to phase) error {
	if err := p.syncFolders(); err != nil {
		return err
	}
	if err := os.Rename(p.dir()+string(from), p.dir()+string(to)); err != nil {
		return err
	}
	step()
	return syncFile(p.dir())
}

func (p *plan) syncFolders() error {
	folders := map[string]bool{}
	for _, w := range p.swaps {
		folders[path.Dir(w.path)] = true
	}
	for _, e := range p.modes {
		folders[e.path()] = true
	}
	return syncAll(slices.Collect(maps.Keys(folders)))
}

// prepare builds each draft, beside where it will go.
func (p *plan) prepare(ctx context.Context) error {
	var made []string
	for _, w := range p.swaps {
		for _, e := range w.entries {
			if e.After.Kind == Absent {
				continue
			}
			name := w.draft + e.path()[len(w.path):]
			finish := func(f *os.File) error { return p.complete(f, e) }
			if err := create(ctx, name, e.After, p.object(e), finish); err != nil {
				return fmt.Errorf("writing %q: %w", e.path(), err)
			}
			if e.After.Kind != Symlink {
				made = append(made, name)
			}
			step()
		}
	}
	return syncAll(made)
}

// complete gives a draft its metadata, mode and time.
func (p *plan) complete(f *os.File, e *entry) error {
	m, err := p.table.meta(e.path())
	if err != nil {
		return err
	}
	losses, err := m.Give(f, e.After.Mode)
	if err != nil || e.After.Kind == Folder {
		return err
	}
	for _, text := range losses {
		p.lost = append(p.lost, loss{e.path(), text})
	}
	return setModified(f, p.modified)
}

func (p *plan) swapAll(ctx context.Context) error {
	for _, w := range p.swaps {
		if w.entries[0].Before.Kind != Absent {
			if err := move(w.path, w.backup); err != nil {
				return err
			}
			// What was compared earlier need not be what was moved.
			if err := w.compare(ctx, w.backup, before); err != nil {
				return err
			}
		}
		if w.entries[0].After.Kind != Absent {
			if err := move(w.draft, w.path); errors.Is(err, fs.ErrExist) {
				return conflict(w.path)
			} else if err != nil {
				return err
			}
		}
	}
	for _, e := range p.modes {
		if err := setFolderMode(e.path(), e.After.Mode); err != nil {
			return err
		}
		step()
	}
	return nil
}

// move renames within one folder, and replaces nothing.
func move(from, to string) error {
	defer step()
	if err := (disk.Host{}).Rename(from, to); err != nil {
		return &fs.PathError{Op: "rename", Path: to, Err: err}
	}
	return nil
}

// finish clears up after the tree has become new.
func (p *plan) finish() (err error) {
	for _, w := range p.swaps {
		if w.entries[0].Before.Kind != Absent {
			err = errors.Join(err, removeAll(w.backup))
			step()
		}
	}
	if err = errors.Join(err, p.remove()); err != nil {
		return fmt.Errorf("the changes were applied, but not cleared up after: %w", err)
	}
	return nil
}
