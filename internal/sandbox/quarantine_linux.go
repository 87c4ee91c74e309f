package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/writlet/writlet/internal/sandbox/helper"
	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// end judges what appeared during r, of which no process may be left.
func (p *protector) end(r *run) (Exit, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.update()
	delete(p.runs, r)
	r.poll.Stop()
	for _, name := range slices.Sorted(maps.Keys(p.fresh)) {
		err = errors.Join(err, p.judge(name, r))
	}
	slices.Sort(r.exit.Restored)
	r.exit.Restored = slices.Compact(r.exit.Restored)
	r.exit.Changed = slices.Sorted(maps.Keys(r.changed))
	if len(r.exit.Quarantined) > 0 {
		err = errors.Join(err, p.update()) // so that nothing takes their return for a save
	}
	return r.exit, err
}

func (p *protector) judge(name string, r *run) error {
	a := p.fresh[name]
	if a.held && r.clock > a.clock && p.hasSuspect(a) {
		return nil // r could not touch it
	}
	if p.isInert(name) {
		if len(p.runs) == 0 {
			delete(p.fresh, name)
			p.dirty = true
		}
		return nil
	}
	suspects.add(name)
	moved, err := p.quarantine(name)
	if moved.MovedTo != "" {
		r.exit.Quarantined = append(r.exit.Quarantined, moved)
	}
	return err
}

func (p *protector) hasSuspect(a *arrival) bool {
	for r := range p.runs {
		if r.clock <= a.clock {
			return true
		}
	}
	return false
}

// quarantine moves name to a new folder of the quarantine, where it keeps its
// whole path.
func (p *protector) quarantine(name string) (Quarantined, error) {
	id := time.Now().UTC().Format("20060102T150405Z-") + rand.Text()[:8]
	q := Quarantined{Path: name, MovedTo: path.Join(p.plan.Quarantine, id, name)}
	if len(q.MovedTo) > maxFolderPath {
		q.MovedTo = path.Join(p.plan.Quarantine, id, path.Base(name))
	}
	// The keeper can move it whatever modes the command left on its folders.
	movedTo, err := p.keeper.quarantine(q)
	if errors.Is(err, ErrStale) {
		movedTo, err = helper.MoveAway(q)
	}
	if kernel.IsGone(err) {
		return Quarantined{}, nil // another space has dealt with it
	}
	if err != nil {
		return Quarantined{}, fmt.Errorf("%s appeared while the command ran and could not be quarantined; inspect it before anything uses it: %w", name, err)
	}
	return Quarantined{Path: name, MovedTo: movedTo}, nil
}
