package stage

import (
	"errors"
	"fmt"
	"os"
	"path"
	"reflect"
	"slices"
	"sync"
)

// maxIdle is how many layers a stage keeps between commands. Each has a hard link to every staged file.
const maxIdle = 8

// Layers lends layers to commands that may all read the same. A layer that comes back is
// kept, so that the next command pays only for what has changed since.
type Layers struct {
	stage   *Stage
	canRead func(name string, isDir bool) bool
}

// idleLayers are those of one stage that no command has, oldest first.
type idleLayers struct {
	mu     sync.Mutex
	layers []*Layer
}

// take returns the newest that ls lent, or nil.
func (i *idleLayers) take(ls *Layers) *Layer {
	i.mu.Lock()
	defer i.mu.Unlock()
	for at, l := range slices.Backward(i.layers) {
		if l.of == ls {
			i.layers = slices.Delete(i.layers, at, at+1)
			return l
		}
	}
	return nil
}

// put keeps l, and returns the layer that had to make room for it, or nil.
func (i *idleLayers) put(l *Layer) (oldest *Layer) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.layers = append(i.layers, l)
	if len(i.layers) > maxIdle {
		oldest = i.layers[0]
		i.layers = slices.Delete(i.layers, 0, 1)
	}
	return oldest
}

func (i *idleLayers) removeAll() {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, l := range i.layers {
		l.remove()
	}
	i.layers = nil
}

// NewLayers returns the layers that show those changes of stage which canRead allows.
// Its answers must not change.
func NewLayers(stage *Stage, canRead func(name string, isDir bool) bool) *Layers {
	return &Layers{stage: stage, canRead: canRead}
}

// Take returns a layer with the stage as it is now. The caller releases it.
func (ls *Layers) Take() (l *Layer, err error) {
	if l = ls.stage.idle.take(ls); l == nil {
		if l, err = ls.newLayer(); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
	}
	if err := l.update(); err != nil {
		l.remove()
		return nil, fmt.Errorf("%w: preparing an overlay in %s: %w", ErrUnavailable, ls.stage.store.dir, err)
	}
	return l, nil
}

func (ls *Layers) newLayer() (*Layer, error) {
	name := scratchPrefix + newID()
	unlock, err := ls.stage.store.claim(name)
	if err != nil {
		return nil, err
	}
	return &Layer{
		of: ls, stage: ls.stage, dir: ls.stage.store.dir + "/" + name, unlock: unlock,
		made: map[string]Kind{}, mirrored: map[string]likeness{},
	}, nil
}

// Close removes the layers, which must all have been released.
func (ls *Layers) Close() {
	for l := ls.stage.idle.take(ls); l != nil; l = ls.stage.idle.take(ls) {
		l.remove()
	}
}

// Release drops what the command left, and gives the layer back. Nothing may be mounted from it any more.
func (l *Layer) Release() {
	if l == nil {
		return
	}
	l.existed, l.overlays, l.losses = nil, nil, nil
	isClean := removeAll(l.own()) == nil
	unwanted := l
	l.stage.mu.RLock()
	// Nothing may outlast a stage that was discarded, and an empty layer saves no work.
	if isClean && l.stageID == l.stage.id && len(l.shown) > 0 {
		unwanted = l.stage.idle.put(l)
	}
	l.stage.mu.RUnlock()
	if unwanted != nil {
		unwanted.remove()
	}
}

func (l *Layer) remove() {
	_ = removeAll(l.dir) // if not, the next start tries again
	l.unlock()
}

// update makes the lower layer show the stage as it is now, on the host's folders as they are now.
func (l *Layer) update() error {
	// Without user attributes, an overlay mounts and then cannot replace a folder.
	if err := errors.Join(os.MkdirAll(l.Lower("/"), 0o700), os.Mkdir(l.own(), 0o700), makeOpaque(l.own())); err != nil {
		return err
	}
	info, err := os.Lstat(l.own())
	if err != nil {
		return err
	}
	l.began = changedAt(info)
	l.stage.mu.RLock()
	defer l.stage.mu.RUnlock()
	l.stageID = l.stage.id
	stale := l.catchUp()
	for name := range stale {
		if stale.holds(path.Dir(name)) {
			continue // it goes with its folder
		}
		if err := removeAll(l.Lower(name)); err != nil {
			return err
		}
		first, end := l.shownWithin(name)
		l.shown = slices.Delete(l.shown, first, end)
	}
	for name := range l.made {
		if stale.holds(name) {
			delete(l.made, name)
			delete(l.mirrored, name)
		}
	}
	for _, e := range l.seen.within(stale).sorted() {
		if !l.of.canRead(e.path(), e.After.Kind == Folder || e.After.Kind == Absent && e.Before.Kind == Folder) {
			continue
		}
		at, _ := l.shownWithin(e.path())
		l.shown = slices.Insert(l.shown, at, e)
		if err := l.show(e); err != nil {
			return err
		}
	}
	return nil
}

// catchUp takes the stage's table, and returns where the lower layer no longer fits.
func (l *Layer) catchUp() subtrees {
	stale := subtrees{}
	for _, tables := range [][2]table{{l.seen, l.stage.table}, {l.stage.table, l.seen}} {
		for dir, entries := range tables[0] {
			others := tables[1][dir]
			for base, e := range entries {
				if others[base] != e { // an entry is never changed, only replaced
					stale[e.path()] = true
				}
			}
		}
	}
	if l.seen == nil || len(stale) > 0 {
		l.seen = l.stage.table.clone()
	}
	for name := range l.made {
		// What was made only to be mounted goes, since the next command may not mount it.
		like, err := l.likenessOf(name)
		if err != nil || like.kind != Folder || !reflect.DeepEqual(like, l.mirrored[name]) {
			stale[name] = true
		}
	}
	return stale
}

// subtrees are paths, each with all beneath it.
type subtrees map[string]bool

func (s subtrees) holds(name string) bool {
	for name != "/" && !s[name] {
		name = path.Dir(name)
	}
	return s[name]
}

// within returns the part of t that s holds. It is only to be read.
func (t table) within(s subtrees) table {
	part := table{}
	for name := range s {
		if e := t.get(name); e != nil {
			part.set(e)
		}
	}
	for dir, entries := range t {
		if s.holds(dir) {
			part[dir] = entries
		}
	}
	return part
}
