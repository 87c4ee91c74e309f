package delegation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

// A FolderStore is a [Store] in a folder, shared by the processes of one
// machine. A crash at any point loses nothing that Add has acknowledged, and a
// damaged store fails every use rather than forget. It keeps no file open
// between uses, so there is nothing to close.
//
// Its file is a header with the format's version, and then a checksummed record for
// each change. Readers need no lock, and ignore a record that a crash tore. At twice its
// last compacted size plus 32 KiB, it is atomically rewritten without expired counters.
//
// It does not protect against someone who can write to the folder. If an older
// copy is restored, only what an open store remembers is put back. The file
// system has to honour locks and syncs.
type FolderStore struct {
	dir   string
	turn  chan struct{} // full while a goroutine holds the lock, or waits for it
	taken atomic.Uint64 // how often this store has had the lock

	mu        sync.Mutex
	journal   journal  // as far as it has been read
	unsettled []string // see [FolderStore.pending]

	synced uint64 // the generation whose name is known to be on disk; needs the lock
}

// The files of a store.
const (
	journalFile = "counters"
	lockFile    = "lock"
	createdFile = "created" // tells a lost journal from a new store
	reserveFile = "reserve" // room for revocations on a full disk
)

// OpenFolderStore opens the store in dir, which it creates if need be.
func OpenFolderStore(dir string) (*FolderStore, error) {
	if dir == "" {
		return nil, errors.New("a store needs the name of a folder")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &FolderStore{dir: dir, turn: make(chan struct{}, 1)}
	if _, err := os.Stat(s.path(createdFile)); err != nil {
		if err := s.create(); err != nil {
			return nil, fmt.Errorf("creating the store in %s: %w", dir, err)
		}
	}
	if _, err := s.Read(context.Background(), nil); err != nil {
		return nil, err
	}
	s.fillReserve()
	return s, nil
}

func (s *FolderStore) path(name string) string { return filepath.Join(s.dir, name) }

func (s *FolderStore) create() error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	unlock, err := s.lock(context.Background())
	if err != nil {
		return err
	}
	defer unlock()
	if _, err = os.Stat(s.path(createdFile)); err == nil {
		return nil
	}
	if _, err = os.Stat(s.path(journalFile)); errors.Is(err, fs.ErrNotExist) {
		err = replaceFile(s.path(journalFile), newJournal(nil))
	}
	if err == nil {
		err = syncFolder(s.dir)
	}
	if err != nil {
		return err
	}
	_ = syncFolder(filepath.Dir(s.dir)) // it may not be ours to read
	return os.WriteFile(s.path(createdFile), nil, 0o600)
}

// Read implements [Store]. It waits for no lock, so no writer can hold it up.
func (s *FolderStore) Read(ctx context.Context, names []string) ([]int64, error) {
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	pending, pendingErr := s.pendingAmong(names)
	values, err := s.readJournal(ctx, names)
	if err = cmp.Or(err, pendingErr); err != nil {
		return nil, err
	}
	s.settleIfFree(pending)
	for i, name := range names {
		if slices.Contains(pending, name) {
			values[i] = max(1, values[i])
		}
	}
	return values, nil
}

func (s *FolderStore) readJournal(ctx context.Context, names []string) ([]int64, error) {
	if values, err := s.read(names, s.journal.catchUp); err == nil {
		return values, nil
	}
	// It may have met a writer halfway through the header, or a restored backup.
	unlock, err := s.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return s.read(names, s.catchUpOrRepair)
}

// List implements [Lister].
func (s *FolderStore) List(ctx context.Context, prefix string) ([]string, error) {
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	var pending []string
	var pendingErr error
	if strings.HasPrefix(revokedPrefix, prefix) || strings.HasPrefix(prefix, revokedPrefix) {
		pending, pendingErr = s.pending()
	}
	_, err := s.readJournal(ctx, nil) // which catches up
	if err = cmp.Or(err, pendingErr); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	names := s.journal.list(prefix, time.Now())
	for _, name := range pending {
		if strings.HasPrefix(name, prefix) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

func (s *FolderStore) usable(ctx context.Context) error {
	if s == nil || s.turn == nil {
		return errors.New("the store is not open; use OpenFolderStore")
	}
	return ctx.Err()
}

func (s *FolderStore) read(names []string, catchUp func(path string) error) ([]int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := catchUp(s.path(journalFile)); err != nil {
		return nil, err
	}
	return s.journal.counters.read(names, time.Now()), nil
}

// catchUpOrRepair needs the lock.
func (s *FolderStore) catchUpOrRepair(path string) error {
	err := s.journal.catchUp(path)
	if errors.Is(err, errDamaged) {
		err = s.repair(path)
	}
	if errors.Is(err, errDamaged) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; restore %s from a backup, or replace the issuer's key and then remove that folder",
			err, s.dir)
	}
	return err
}

// repair deals with a file that does not follow from what was read before. If it is
// sound in itself, it is a restored backup, and gets back what this store remembers.
func (s *FolderStore) repair(path string) error {
	var found journal
	if err := found.catchUp(path); err != nil {
		return err
	}
	now := time.Now()
	found.sweep(now)
	s.journal.sweep(now)
	found.raise(s.journal.counters)
	if err := replaceFile(path, newJournal(found.counters)); err != nil {
		return err
	}
	return s.journal.catchUp(path)
}

// Add implements [Store].
func (s *FolderStore) Add(ctx context.Context, charges []Charge) (string, error) {
	if err := s.usable(ctx); err != nil || len(charges) == 0 {
		return "", err
	}
	if isRevocation(charges) {
		return s.revoke(ctx, charges)
	}
	unlock, err := s.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	s.settle()
	return s.add(charges)
}

// add needs the lock.
func (s *FolderStore) add(charges []Charge) (string, error) {
	at, changed, over, err := s.plan(charges)
	if err != nil || over != "" {
		return over, err
	}
	if s.synced != at.generation {
		// Whoever put this journal in place may have died before syncing its name.
		if err := syncFolder(s.dir); err != nil {
			return "", err
		}
		s.synced = at.generation
	}
	write := func() error { return at.append(s.path(journalFile), changed) }
	if isRevocation(charges) {
		err = s.withReserve(write)
	} else {
		err = write()
	}
	if err != nil {
		return "", err
	}
	if at.needsCompaction() {
		_ = s.compact() // the charge stands either way, and the next one tries again
	}
	return "", nil
}

func (s *FolderStore) plan(charges []Charge) (at position, changed counters, over string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.catchUpOrRepair(s.path(journalFile)); err != nil {
		return position{}, nil, "", err
	}
	changed, over = s.journal.counters.charged(charges, time.Now())
	return s.journal.position, changed, over, nil
}

// compact replaces the journal by one that holds only the counters still kept.
func (s *FolderStore) compact() error {
	s.mu.Lock()
	s.journal.compared = time.Time{} // a record that it has missed would be gone for good
	err := s.catchUpOrRepair(s.path(journalFile))
	s.journal.sweep(time.Now())
	data := newJournal(s.journal.counters)
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return replaceFile(s.path(journalFile), data)
}

// A wait for the lock is given up after lockTicks in which this store never got it. Ticks are
// counted, and not time, so that a process that was itself suspended does not blame another.
const (
	lockTick  = 250 * time.Millisecond
	lockTicks = 20
)

// lock waits in the kernel and does not poll, since a busy writer would starve
// a process that polls. That wait cannot be cancelled, so when it is given up a
// goroutine is left to give the lock back; turn allows only one of those.
func (s *FolderStore) lock(ctx context.Context) (func(), error) {
	file := flock.New(s.path(lockFile))
	unlock := func() {
		_ = file.Close() // which lets go of the lock, whatever it reports
		<-s.turn
	}
	locked := make(chan error)
	gone := make(chan struct{})
	defer close(gone)
	tick := time.NewTicker(lockTick)
	defer tick.Stop()
	turn, taken := s.turn, s.taken.Load()
	for waited := 0; waited < lockTicks; {
		select {
		case turn <- struct{}{}:
			turn = nil
			go func() {
				select {
				case locked <- file.Lock():
				case <-gone:
					unlock()
				}
			}()
		case err := <-locked:
			if err != nil {
				unlock()
				return nil, err
			}
			s.taken.Add(1)
			return unlock, nil
		case <-tick.C:
			waited++
			if now := s.taken.Load(); now != taken { // the queue is moving
				taken, waited = now, 0
			}
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for %s: %w", file.Path(), ctx.Err())
		}
	}
	return nil, fmt.Errorf("%s has been locked for %v; resume or end the process that holds it, which may be suspended",
		file.Path(), lockTicks*lockTick)
}
