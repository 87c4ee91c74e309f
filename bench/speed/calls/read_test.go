package calls

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/bench/internal/paired"
	"github.com/writlet/writlet/capability"
)

// BenchmarkRead4KiB times a host's ReadFile against os.ReadFile of the same cached
// file. The host has its defaults: the folder store, the protections and a log on
// disk. It looks for links, decides, reads, takes the SHA-256 of the content and
// writes a record to the log, which is sealed and synced in the background.
func BenchmarkRead4KiB(b *testing.B) {
	const name = "src/pkg/file.go"
	workspace, content := b.TempDir(), bytes.Repeat([]byte("x"), 4096)
	path := filepath.Join(workspace, name)
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, errors.Join(os.WriteFile(path, content, 0o600), os.WriteFile(filepath.Join(workspace, ".env"), content, 0o600)))
	host := must(writlet.Config{Workspace: workspace, Home: b.TempDir()}.OpenWith(capability.Write(".")))
	b.Cleanup(func() { must(0, host.Close()) })
	ctx, files := host.Context(b.Context()), host.Files()

	if got := must(files.ReadFile(ctx, name)); !bytes.Equal(got, content) {
		b.Fatal("the guarded read gives other content")
	}
	if _, err := files.ReadFile(ctx, ".env"); !errors.Is(err, capability.ErrDenied) {
		b.Fatalf("reading .env: %v", err)
	}
	paired.Compare(b, 50,
		paired.Side{Name: "bare", Run: func() error { _, err := os.ReadFile(path); return err }},
		paired.Side{Name: "guarded", Run: func() error { _, err := files.ReadFile(ctx, name); return err }})
}
