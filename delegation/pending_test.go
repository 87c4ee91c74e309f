package delegation_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/writlet/writlet/delegation"
)

func TestAPendingRevocationIsNotLost(t *testing.T) {
	id := strings.Repeat("a", 64)
	isRevoked := func(s delegation.Store) bool { return must(s.Read(t.Context(), []string{"revoked:" + id}))[0] != 0 }
	for _, isRestored := range []bool{false, true} {
		dir := t.TempDir()
		running, lock := must(delegation.OpenFolderStore(dir)), flock.New(filepath.Join(dir, "lock"))
		check(t, lock.Lock())
		check(t, delegation.Revoke(t.Context(), must(delegation.OpenFolderStore(dir)), id))
		if !isRevoked(running) {
			t.Fatal("it does not count")
		}
		if isRestored { // from a backup of the folder that lacks the file
			check(t, os.Remove(filepath.Join(dir, "revoked-"+id)))
		}
		check(t, lock.Close())
		if !isRevoked(running) {
			t.Errorf("restored %v: a running host forgot it", isRestored)
		}
		// Nothing has been charged, and this is all that an earlier version reads.
		isInJournal := func() bool {
			backup := t.TempDir()
			journal := must(os.ReadFile(filepath.Join(dir, "counters")))
			check(t, os.WriteFile(filepath.Join(backup, "counters"), journal, 0o600))
			return isRevoked(must(delegation.OpenFolderStore(backup)))
		}
		// The wait that the revocation gave up has the lock for a moment, and a reader then leaves it.
		for tries := 0; !isInJournal(); tries++ {
			if tries == 500 || !isRevoked(running) {
				t.Fatalf("restored %v: the journal lacks it", isRestored)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
}
