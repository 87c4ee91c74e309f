package compat

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
)

var generateArchive = flag.String("generate-archive", "", "write the archived fixture of this `version`")

// archive moves the log's records from before the one at index to the folder "archive".
func (f fixture) archive(t *testing.T, index int64) {
	var before time.Time
	for r, err := range provenance.Read(t.Context(), f.path("state/log"), provenance.Filter{}) {
		if check(t, err); r.Index <= index {
			before = r.Time
		}
	}
	log := must(provenance.Open(f.path("state/log"), provenance.Config{KeyDir: f.path("state/keys")}))
	c := provenance.ArchiveConfig{Before: before, To: f.path("archive")}
	if moved := must(audit.Archive(t.Context(), log, c)); moved.Records == 0 {
		t.Fatal("nothing was archived")
	}
	check(t, log.Close())
}

func (f fixture) replays(t *testing.T, archive string) string {
	c := f.trust()
	if c.Archive = archive; archive == "" {
		c.Checkpoint = ""
	}
	r := must(audit.Verify(t.Context(), f.path("state/log"), c))
	return fmt.Sprintf("%d verified, %d partial", r.Replay.Verified, r.Replay.Partial)
}

const (
	archivedAt = 14
	wholeTally = "10 verified, 2 partial"
)

func TestAStoredLogIsArchived(t *testing.T) {
	after(t, century, func(t *testing.T, f fixture) {
		for _, index := range []int64{archivedAt, archivedAt + 8, 1 << 20} {
			f.archive(t, index)
			f.replays(t, "") // which fails if any call does
			same(t, "the whole history", f.replays(t, f.path("archive")), wholeTally)
		}
	})
}

// TestGenerateArchive archives the first fixture's log part of the way.
func TestGenerateArchive(t *testing.T) {
	if *generateArchive == "" {
		t.Skip("no -generate-archive")
	}
	from, f := restore(t, "v1", "", testenv.Dir(t)), fixture(testenv.Dir(t))
	from.after(t, time.Minute, func(t *testing.T, from fixture) { from.archive(t, archivedAt) })
	for _, dir := range []string{"state/log", "archive"} {
		check(t, os.CopyFS(f.path(dir), os.DirFS(from.path(dir))))
	}
	// The manifest takes a name that ends in .gz for one that it compressed itself.
	for _, path := range must(filepath.Glob(f.path("archive/*.gz"))) {
		check(t, os.Rename(path, path+".stored"))
	}
	keep(t, f, filepath.Join("archive", *generateArchive))
}

// eachArchive runs test on the first fixture, with its log as each version archived it.
func eachArchive(t *testing.T, test func(*testing.T, fixture)) {
	manifests := must(filepath.Glob(filepath.Join("testdata", "archive", "*", manifest)))
	if len(manifests) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, file := range manifests {
		f := restore(t, "v1", "", testenv.Dir(t))
		check(t, os.RemoveAll(f.path("state/log")))
		restore(t, filepath.Join("archive", filepath.Base(filepath.Dir(file))), "", string(f))
		for _, path := range must(filepath.Glob(f.path("archive/*.stored"))) {
			check(t, os.Rename(path, path[:len(path)-len(".stored")]))
		}
		f.after(t, century, test)
	}
}

func TestAStoredArchiveOpensAndGrows(t *testing.T) {
	eachArchive(t, func(t *testing.T, f fixture) {
		same(t, "alone", f.replays(t, ""), "8 verified, 2 partial")
		same(t, "the whole history", f.replays(t, f.path("archive")), wholeTally)
		f.archive(t, 1<<20)
		same(t, "after more is archived", f.replays(t, f.path("archive")), wholeTally)
	})
}

func TestALaterArchiveIsRefused(t *testing.T) {
	eachArchive(t, func(t *testing.T, f fixture) {
		f.raise(t, "archive/*.gz", "writlet archive 1", "writlet archive 9")
		c := provenance.VerifyConfig{Key: f.trust().Key, Archive: f.path("archive")}
		_, err := provenance.Verify(t.Context(), f.path("state/log"), c)
		says(t, err, "upgrade")

		f.raise(t, "state/log/start", `"version":1`, `"version":9`)
		_, err = provenance.Verify(t.Context(), f.path("state/log"), provenance.VerifyConfig{Key: c.Key})
		says(t, err, "upgrade")
	})
}
