package stage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"

	"github.com/writlet/writlet/tools"
)

// A Stage is a set of changes that are held back.
type Stage struct {
	store *Store

	// editing is held to change the stage, and mu as well while the fields change.
	editing sync.Mutex
	mu      sync.RWMutex

	id      string
	header  header
	authors []tools.Author
	table   table
	moves   moves
	length  int64  // of the manifest
	bound   bool   // header.Store is known to be the guard's
	losses  []loss // of the last apply
	unlock  func() // nil unless this Stage holds its folder

	idle idleLayers
}

func (s *Store) newStage(id string) *Stage {
	h := header{Version: formatVersion, Workspace: quoted(s.guard.Workspace())}
	return &Stage{store: s, id: id, table: table{}, header: h}
}

func (s *Stage) dir() string { return s.store.dir + "/" + s.id }

func (s *Stage) object(e *entry) string { return s.dir() + objectsFolder + e.Object }

// ID returns the name by which [Store.Get] finds the stage.
func (s *Stage) ID() string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.id
}

// locate returns where the staged tree's name really is. A symlink in the way is ELOOP.
func (s *Stage) locate(name string) (string, error) {
	e := s.table.get(name)
	if e != nil && e.After.Kind != Absent {
		return s.object(e), nil
	}
	if err := s.table.obstacle(name); err != nil {
		return "", err
	}
	if e != nil {
		return "", syscall.ENOENT
	}
	return name, nil
}

// bindStore ties a new stage to the guard's store of revocations and budgets, and
// refuses any other after that: it would know of none. The caller holds s.editing.
func (s *Stage) bindStore(ctx context.Context) error {
	if s.bound || s.length > 0 && s.header.Store == 0 {
		return nil
	}
	id, err := s.store.guard.StoreID(ctx)
	if err == nil && s.length > 0 && id != s.header.Store {
		err = errors.New("the stage was made with another store of revocations and budgets; " +
			"use that one, as with --store")
	}
	if err != nil {
		return s.store.guard.Refuse(ctx, tools.Action{Label: "staged"}, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.header.Store, s.bound = id, true
	return nil
}

// hold gives s its folder, provided that is as s last saw it.
func (s *Stage) hold() (err error) {
	switch {
	case s.unlock != nil:
	case s.length == 0:
		s.unlock, err = s.store.claim(s.id)
	default:
		err = s.relock()
	}
	return err
}

func (s *Stage) relock() error {
	unlock, err := lock(s.dir(), false)
	if isGone(err) {
		err = fmt.Errorf("%q: %w", s.id, ErrNotFound)
	}
	if err != nil {
		return err
	}
	isIdle := phaseOf(s.dir()) == idle // first, since finishing an apply that was cut short removes both
	text, err := s.whole()
	if err == nil && (int64(len(text)) != s.length || !isIdle) {
		err = fmt.Errorf("stage %s: %w; look at it again", s.id, ErrConflict)
	}
	if err != nil {
		unlock()
		return err
	}
	s.unlock = unlock
	return nil
}

// holdBriefly holds the folder until release, unless it was held already.
func (s *Stage) holdBriefly() (release func(), err error) {
	if s.unlock != nil {
		return func() {}, nil
	}
	return s.release, s.hold()
}

func (s *Stage) release() {
	if s.unlock != nil {
		s.unlock()
		s.unlock = nil
	}
}

// Close lets other processes apply or discard the stage. One that has come to
// hold no change is removed.
func (s *Stage) Close() error {
	s.editing.Lock()
	defer s.editing.Unlock()
	defer s.release()
	s.idle.removeAll()
	if s.unlock != nil && len(s.table) == 0 {
		return s.remove()
	}
	return nil
}

// Discard drops the changes. Only the log remembers them, by their digests.
func (s *Stage) Discard(ctx context.Context) error {
	s.editing.Lock()
	defer s.editing.Unlock()
	release, err := s.holdBriefly()
	if err != nil {
		return err
	}
	defer release()
	if phaseOf(s.dir()) != idle {
		return errUnsettled
	}
	id := s.id
	return errors.Join(s.remove(), s.store.guard.Note(ctx, "staged.discarded", id))
}

// remove deletes the folder, which s must hold, and leaves s empty under a new id.
func (s *Stage) remove() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	dir := s.dir()
	if err := removeAll(dir + manifestFile); err != nil { // the rest now counts as abandoned
		return err
	}
	step()
	defer s.release()
	s.idle.removeAll()
	s.id, s.authors, s.table, s.moves, s.length = newID(), nil, table{}, moves{}, 0
	return removeAll(dir)
}

// numberOf returns author's number, and its chains if they have yet to be stored.
func (s *Stage) numberOf(author tools.Author) (number int, chains []string) {
	isSame := func(a tools.Author) bool { return a[0].String() == author[0].String() }
	if i := slices.IndexFunc(s.authors, isSame); i >= 0 {
		return i, nil
	}
	for _, chain := range author {
		chains = append(chains, chain.String())
	}
	return len(s.authors), chains
}
