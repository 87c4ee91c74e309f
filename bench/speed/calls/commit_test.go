package calls

import (
	"context"
	"crypto/ed25519"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/writlet/writlet/bench/internal/paired"
	"github.com/writlet/writlet/provenance"
)

var typical = provenance.Record{
	Kind: provenance.KindCall, Token: provenance.NewID(), Tool: "read_file", Decision: provenance.Allowed,
	Args:    []byte(`{"path":"/work/project/internal/server/handler.go"}`),
	Effects: []provenance.Effect{{Name: "fs.read", Target: "/work/project/internal/server/handler.go", Size: 4096, Digest: provenance.Digest(nil)}},
}

// BenchmarkCommit times a lone writer's Commit against a line of log/slog's JSON
// with the same content, and an fsync, in the same folder. A commit also locks the
// log against other processes, extends the tree, and signs and writes a checkpoint.
//
// The third side is the least that any signed record can cost: the same line, one
// Ed25519 signature that is not even written, and the fsync.
func BenchmarkCommit(b *testing.B) {
	dir := b.TempDir()
	line, signedLine := syncedLine(b, filepath.Join(dir, "slog.jsonl")), syncedLine(b, filepath.Join(dir, "signed.jsonl"))
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	// A turn is long enough for each side to pay for the new blocks that it fills.
	paired.Compare(b, 32, paired.Side{Name: "slog", Run: line}, paired.Side{Name: "commit", Run: committer(b, dir)},
		paired.Side{Name: "slog+sign", Run: func() error { ed25519.Sign(key, typical.Args); return signedLine() }})
}

func syncedLine(b *testing.B, path string) (write func() error) {
	file := must(os.Create(path))
	b.Cleanup(func() { must(0, file.Close()) })
	logger, e := slog.New(slog.NewJSONHandler(file, nil)), typical.Effects[0]
	return func() error {
		logger.LogAttrs(b.Context(), slog.LevelInfo, string(typical.Kind),
			slog.String("token", typical.Token), slog.String("tool", typical.Tool), slog.String("args", string(typical.Args)),
			slog.String("decision", string(typical.Decision)), slog.String("effect", e.Name), slog.String("target", e.Target),
			slog.Int64("size", e.Size), slog.String("digest", e.Digest))
		return file.Sync()
	}
}

// BenchmarkCommitFrom64Writers times 640 commits shared among 64 goroutines, against
// as many from one. The ratio is how many times the rate of one writer they reach.
func BenchmarkCommitFrom64Writers(b *testing.B) {
	const commits = 640
	commit := committer(b, b.TempDir())
	from := func(writers int) func() error {
		return func() error {
			var g errgroup.Group
			for range writers {
				g.Go(func() (err error) {
					for i := 0; i < commits/writers && err == nil; i++ {
						err = commit()
					}
					return err
				})
			}
			return g.Wait()
		}
	}
	paired.Compare(b, 1, paired.Side{Name: "many", Run: from(64)}, paired.Side{Name: "one", Run: from(1)})
}

// committer opens a log, and checks at the end that it verifies.
func committer(b *testing.B, dir string) (commit func() error) {
	logDir := filepath.Join(dir, "log")
	log := must(provenance.Open(logDir, provenance.Config{KeyDir: filepath.Join(dir, "keys")}))
	b.Cleanup(func() {
		must(0, log.Close())
		must(provenance.Verify(context.Background(), logDir, provenance.VerifyConfig{Key: log.PublicKey()}))
	})
	return func() error { _, err := log.Commit(typical); return err }
}
