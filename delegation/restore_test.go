package delegation_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/delegation/internal/storetest"
)

func linkID(n int) string { return fmt.Sprintf("%064x", n) }

// compacting is a charge large enough to make a small journal be rewritten.
func compacting() (charges []delegation.Charge) {
	for n := range 200 {
		charges = append(charges, delegation.Charge{Counter: fmt.Sprintf("%0250d", n), Amount: 1, Limit: 9, Keep: 1})
	}
	return charges
}

// Revocations are all of one length, so the file can come back to the very size
// that a running host has read.
func TestRunningHostOutlastsARestoredBackup(t *testing.T) {
	for _, c := range []struct {
		name                   string
		before, after          int // revocations between the backup and its restoring, and after that
		compacted, compactsNow bool
	}{
		{name: "to the same size", before: 1, after: 1},
		{name: "to a smaller size", before: 3, after: 1},
		{name: "to a larger size", before: 1, after: 3},
		{name: "from before a compaction", before: 2, after: 1, compacted: true},
		{name: "just before the host compacts", before: 1, after: 1, compactsNow: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				path := filepath.Join(dir, "counters")
				host := must(delegation.OpenFolderStore(dir))
				backup := must(os.ReadFile(path))
				if c.compacted {
					storetest.Add(t, host, "", compacting()...)
				}
				for n := range c.before {
					check(t, delegation.Revoke(t.Context(), host, linkID(n)))
					storetest.Holds(t, host, "revoked:"+linkID(n), 1)
				}

				check(t, os.WriteFile(path, backup, 0o600))
				operator := must(delegation.OpenFolderStore(dir))
				for n := range c.after {
					check(t, delegation.Revoke(t.Context(), operator, linkID(c.before+n)))
				}
				if c.compactsNow {
					storetest.Add(t, host, "", compacting()...)
				}

				time.Sleep(500 * time.Millisecond)
				for _, store := range []delegation.Store{host, operator, must(delegation.OpenFolderStore(dir))} {
					for n := range c.before + c.after {
						storetest.Holds(t, store, "revoked:"+linkID(n), 1)
					}
				}
			})
		})
	}
}

func TestRestoredBackupRefillsNoBudgetOfARunningHost(t *testing.T) {
	dir, path, versions := journalAfter(t, 2)
	host := must(delegation.OpenFolderStore(dir))
	check(t, os.WriteFile(path, versions[0], 0o600))
	storetest.Add(t, host, "a", storetest.Charge("a", 1, 2))
	storetest.Holds(t, must(delegation.OpenFolderStore(dir)), "a", 2)
}

func TestRunningHostNoticesDamageBehindIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, path, versions := journalAfter(t, 2)
		host := must(delegation.OpenFolderStore(dir))
		versions[1][len(versions[0])-1] ^= 1
		check(t, os.WriteFile(path, versions[1], 0o600))
		time.Sleep(500 * time.Millisecond)
		if _, err := host.Read(t.Context(), []string{"a"}); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Fatalf("Read = %v", err)
		}
		check(t, os.WriteFile(path, versions[0], 0o600))
		storetest.Holds(t, host, "a", 2)
	})
}

// A simulated clock starts in the year 2000, so the real one then puts it right.
func TestRevocationOutlastsAWrongClock(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		check(t, delegation.Revoke(t.Context(), must(delegation.OpenFolderStore(dir)), linkID(1)))
	})
	storetest.Holds(t, must(delegation.OpenFolderStore(dir)), "revoked:"+linkID(1), 1)

	synctest.Test(t, func(t *testing.T) {
		time.Sleep(200 * 365 * 24 * time.Hour)
		storetest.Add(t, must(delegation.OpenFolderStore(dir)), "", compacting()...)
	})
	storetest.Holds(t, must(delegation.OpenFolderStore(dir)), "revoked:"+linkID(1), 1)
}
