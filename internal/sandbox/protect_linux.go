package sandbox

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/writlet/writlet/internal/sandbox/helper"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
)

const (
	// saveGrace is how long a read-only path may be absent and still be the
	// host's own when it is back: editors and git replace a file in two steps.
	saveGrace  = time.Second
	pollPeriod = 250 * time.Millisecond
	maxChanged = 10_000
)

// A protector keeps the shields of a space in step with the host's files.
//
// A read-only path that appears while no command runs is the host's, and gets
// a shield. One that appears while a command runs may be that command's work.
// It is left alone, so that "git init" can finish, and judged when the command
// ends.
type protector struct {
	plan   *Plan
	mounts []wire.PinnedMount
	keeper *keeper

	mu       sync.Mutex
	index    index
	runs     map[*run]bool
	clock    int                  // counts the commands begun
	fresh    map[string]*arrival  // read-only paths that await judgement
	absent   map[string]time.Time // the host's read-only paths that have just gone
	own      map[string]bool      // sockets that commands made
	hidden   []string             // as the private home last had them
	home     map[string][]byte
	dirty    bool     // the marks have changed since the shields were raised
	begun    bool     // shields have been raised once
	restored []string // for the next command to report
	broken   bool     // the index may have missed something
	overlaid bool     // commands write to overlays, so all that the index sees is the host's doing
	closed   bool
	stopped  sync.WaitGroup
}

// An arrival is a read-only path that appeared while commands ran.
type arrival struct {
	clock int  // those begun by then are suspects
	held  bool // shielded, so that later commands can add nothing to it
}

// A run is one command, from the protector's side.
type run struct {
	clock   int
	abort   func(error)
	poll    *time.Timer
	changed map[string]bool
	exit    Exit
}

func newProtector(plan *Plan, l wire.Layout, abi int, s *keeper) *protector {
	p := &protector{
		plan: plan, mounts: l.Mounts, keeper: s, broken: true, overlaid: l.Overlays != nil,
		runs: map[*run]bool{}, fresh: map[string]*arrival{}, absent: map[string]time.Time{}, own: map[string]bool{},
	}
	p.index = index{
		protect: plan.Protect, abi: abi, openFolder: s.openFolder, onMark: p.noteMark, onChange: p.noteChange,
		marks: map[string]mark{}, watches: newWatches(), unwatched: map[*folder]bool{},
	}
	if plan.Protect == nil {
		p.index.protect = func(string, bool) (Protection, bool) { return Unprotected, false }
	}
	if l.HomeAt != "" {
		p.index.guardBeneathHome(l)
	}
	p.stopped.Go(func() { p.index.watches.notify(p.onEvents) })
	return p
}

func (p *protector) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.index.watches.close()
	p.stopped.Wait()
}

func (p *protector) noteMark(name string, m mark, added bool) {
	p.dirty = true
	switch running := len(p.runs) > 0 && !p.overlaid; {
	case m.kind == markEndpoint && added && running && m.writable != "" && !p.wasJustThere(name) && (p.plan.Basic != nil || !servedByHost(name)):
		p.own[name] = true
	case m.kind == markHidden || m.kind == markDeniedLink:
	case !added && p.fresh[name] == nil && !p.own[name]:
		p.absent[name] = time.Time{} // its grace starts once the index has settled
	case added && m.kind == markReadOnly && running && p.fresh[name] == nil && !p.wasJustThere(name):
		p.fresh[name] = &arrival{clock: p.clock}
	}
}

func (p *protector) wasJustThere(name string) bool {
	gone, ok := p.absent[name]
	return ok && (gone.IsZero() || time.Since(gone) < saveGrace) && !suspects.has(name)
}

func (p *protector) noteChange(name string) {
	for r := range p.runs {
		if name == "" || len(r.changed) >= maxChanged && !r.changed[name] {
			r.exit.ChangedMore = true
		} else {
			r.changed[name] = true
		}
	}
}

// onEvents reports false once the protector is closed.
func (p *protector) onEvents() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	p.restore(p.follow())
	return true
}

// pollWhile stands in for inotify, in the folders that have no watch, for as
// long as r runs.
func (p *protector) pollWhile(r *run) {
	r.poll = time.AfterFunc(pollPeriod, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !p.runs[r] {
			return
		}
		// An overlay can be slow to show a path that the host has added.
		if p.dirty = p.dirty || p.overlaid; p.overlaid || len(p.index.unwatched) > 0 {
			p.restore(p.update())
		}
		p.pollWhile(r)
	})
}

// restore raises shields after the index has been read, with that result. If
// either fails, the running commands are ended.
func (p *protector) restore(err error) {
	if err == nil && p.dirty && len(p.runs) > 0 {
		p.settle()
		err = p.raise()
	}
	if err != nil {
		for r := range p.runs {
			r.abort(err)
		}
	}
}

// follow brings the index up to date with inotify.
func (p *protector) follow() error {
	complete, err := p.index.follow()
	if err != nil || !complete || p.broken {
		err = p.rescan()
	}
	return err
}

func (p *protector) rescan() error {
	p.noteChange("")
	for name, root := range p.index.roots {
		p.index.forget(root, name)
	}
	err := p.index.scan(p.mounts)
	if p.broken = err != nil; p.broken {
		return fmt.Errorf("looking for protected paths: %w", err)
	}
	return nil
}

// settle drops the notes that no longer apply.
func (p *protector) settle() {
	for name := range p.fresh {
		if p.index.marks[name].kind != markReadOnly {
			delete(p.fresh, name)
			suspects.add(name)
		}
	}
	maps.DeleteFunc(p.own, func(name string, _ bool) bool { return p.index.marks[name].kind != markEndpoint })
	for name, gone := range p.absent {
		switch {
		case p.index.marks[name].kind != 0 || !p.wasJustThere(name):
			delete(p.absent, name)
		case gone.IsZero():
			p.absent[name] = time.Now()
		}
	}
}

// update brings the whole index up to date.
func (p *protector) update() error {
	err := p.follow()
	if err == nil && p.index.poll() != nil {
		err = p.rescan()
	}
	if err == nil {
		p.settle()
	}
	return err
}

// verify restores the shields that the host is known to have disturbed.
func (p *protector) verify() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrClosed
	}
	if err := p.prepare(); err != nil || !p.dirty && p.begun {
		return err
	}
	return p.raise()
}

// begin checks every shield, for a command that is about to start. It calls
// abort if that command can no longer be protected.
func (p *protector) begin(abort func(error)) (*run, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.prepare(); err != nil {
		return nil, err
	}
	if err := p.raise(); err != nil {
		return nil, err
	}
	p.clock++
	r := &run{clock: p.clock, abort: abort, changed: map[string]bool{}, exit: Exit{Restored: p.restored}}
	p.runs[r], p.restored = true, nil
	p.pollWhile(r)
	return r, nil
}

// prepare settles what a new command must be kept from.
func (p *protector) prepare() error {
	if err := p.update(); err != nil {
		return err
	}
	for name, a := range p.fresh {
		if !a.held && !p.isInert(name) {
			a.held, p.dirty = true, true
		}
	}
	if len(p.runs) > 0 {
		return nil
	}
	clear(p.absent)
	if p.dirty && !p.overlaid && p.addHooksFolders() {
		return p.update()
	}
	return nil
}

// raise has the keeper check every shield.
func (p *protector) raise() error {
	want, hidden := p.shields()
	raised, err := p.keeper.shield(wire.ShieldRequest{Want: want, Prune: len(p.runs) == 0})
	if err != nil {
		return err
	}
	for r := range p.runs {
		r.exit.Restored = append(r.exit.Restored, raised...)
	}
	if len(p.runs) == 0 && p.begun {
		p.restored = append(p.restored, raised...)
	}
	if err := p.furnishHome(hidden); err != nil {
		return err
	}
	p.dirty, p.begun = false, true
	return nil
}

func (p *protector) furnishHome(hidden []string) error {
	if p.plan.HomeFiles == nil || p.begun && slices.Equal(hidden, p.hidden) {
		return nil
	}
	files := p.plan.HomeFiles(hidden)
	changed := maps.Clone(files) // commands may have added to the others
	maps.DeleteFunc(changed, func(name string, content []byte) bool { return p.begun && bytes.Equal(content, p.home[name]) })
	if err := p.keeper.writeHome(changed); err != nil && !p.begun {
		return err // later, it fails only if a command has spoilt its own home
	}
	p.hidden, p.home = hidden, files
	return nil
}

// shields returns those that should be up, parents first, and the masked paths.
func (p *protector) shields() (want []wire.Shield, hidden []string) {
	kinds := map[string]wire.ShieldKind{}
	for name, m := range p.index.marks {
		if a := p.fresh[name]; a != nil && !a.held && m.kind == markReadOnly || p.own[name] && m.kind == markEndpoint {
			continue
		}
		kinds[name] = wire.ShieldReadOnly
		if m.kind == markHidden || m.kind == markEndpoint {
			kinds[name] = wire.ShieldMask
			hidden = append(hidden, name)
		}
		// Otherwise "mv .git old" would make way for a new, unprotected .git.
		for dir := path.Dir(name); m.writable != "" && len(dir) > len(m.writable); dir = path.Dir(dir) {
			if _, has := kinds[dir]; !has {
				kinds[dir] = wire.ShieldPin
			}
		}
	}
	for name, kind := range kinds {
		want = append(want, wire.Shield{Path: name, Kind: kind})
	}
	slices.SortFunc(want, func(a, b wire.Shield) int { return cmp.Compare(a.Path, b.Path) })
	slices.Sort(hidden)
	return want, hidden
}

// A shieldView lets the host check for itself, as a keeper would, that the
// shields are still as it was last told.
type shieldView struct {
	root    *os.File // the keeper's
	settled bool
	up      []wire.Shield
	ids     []wire.ShieldID
}

func (v *shieldView) shows(want []wire.Shield) bool {
	if !v.settled || !slices.Equal(want, v.up) {
		return false
	}
	return kernel.Control(v.root, func(root int) error {
		for i, w := range want {
			target, err := helper.OpenShielded(root, w.Path)
			if err != nil {
				return err
			}
			id, err := helper.Identify(target)
			if kernel.CloseFDs(target); err != nil || id != v.ids[i] {
				return ErrStale
			}
		}
		return nil
	}) == nil
}
