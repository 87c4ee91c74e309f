package delegation

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/gofrs/flock"
)

// A revocation does not wait for the lock of a folder store, whose holder may be suspended. If it
// cannot have that soon, it is left pending: an empty file, named by this prefix and its id. Readers
// count those, and whoever next finds the lock free moves them into the journal.
const pendingPrefix = "revoked-"

// revoke stores the one charge of a revocation.
func (s *FolderStore) revoke(ctx context.Context, charges []Charge) (string, error) {
	soon, cancel := context.WithTimeout(ctx, lockTick)
	defer cancel()
	unlock, err := s.lock(soon)
	if err == nil {
		defer unlock()
		s.settle()
		return s.add(charges)
	}
	if ctx.Err() != nil {
		return "", err
	}
	path := s.pendingPath(charges[0].Counter)
	defer func() { _, _ = s.pending() }() // to remember it
	return "", s.withReserve(func() error {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		return cmp.Or(f.Sync(), f.Close(), syncFolder(s.dir))
	})
}

func (s *FolderStore) pendingPath(counter string) string {
	return s.path(pendingPrefix + strings.TrimPrefix(counter, revokedPrefix))
}

// pending returns the counters of the pending revocations, with any that this store has seen and not
// yet settled, whose files a restore may have taken. Call it before reading the
// journal: a file is removed only once its revocation is there.
func (s *FolderStore) pending() ([]string, error) {
	entries, err := os.ReadDir(s.dir)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range entries {
		id, ok := strings.CutPrefix(entry.Name(), pendingPrefix)
		if ok && isID(id) && !slices.Contains(s.unsettled, revokedPrefix+id) {
			s.unsettled = append(s.unsettled, revokedPrefix+id)
		}
	}
	return slices.Clone(s.unsettled), err
}

// pendingAmong is [FolderStore.pending], but does not look unless one of names is a revocation's.
func (s *FolderStore) pendingAmong(names []string) ([]string, error) {
	if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, revokedPrefix) }) {
		return nil, nil
	}
	return s.pending()
}

// settleIfFree is for readers, since a store whose tokens have no budgets is seldom written.
func (s *FolderStore) settleIfFree(pending []string) {
	if len(pending) == 0 {
		return
	}
	// A file that cannot be removed must not cost a write at each read.
	if stored, err := s.read(pending, s.journal.catchUp); err != nil || !slices.Contains(stored, 0) {
		return
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	default:
		return
	}
	file := flock.New(s.path(lockFile))
	defer func() { _ = file.Close() }() // which lets go of the lock, whatever it reports
	if isLocked, _ := file.TryLock(); isLocked {
		s.settle()
	}
}

// settle moves the pending revocations into the journal, where a backup of that and an earlier
// version will find them. It needs the lock. One that cannot be moved still counts.
func (s *FolderStore) settle() {
	names, _ := s.pending()
	for _, name := range names {
		if _, err := s.add(revocation(name)); err != nil {
			return
		}
		_ = os.Remove(s.pendingPath(name))
		s.mu.Lock()
		s.unsettled = slices.DeleteFunc(s.unsettled, func(other string) bool { return other == name })
		s.mu.Unlock()
	}
}
