package provenance_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/writlet/writlet/provenance"
)

// A bucket stands for an object store.
type bucket string

func (dir bucket) Store(_ context.Context, b provenance.Batch) error {
	return os.WriteFile(filepath.Join(string(dir), b.Name()), b.Lines, 0o600)
}

func ExampleLog_Ship() {
	disk, err := os.MkdirTemp("", "disk")
	check(err)
	elsewhere, err := os.MkdirTemp("", "bucket")
	check(err)
	defer func() { check(os.RemoveAll(elsewhere)) }()

	l, err := provenance.Open(filepath.Join(disk, "log"), provenance.Config{KeyDir: filepath.Join(disk, "keys")})
	check(err)
	stop, err := l.Ship(bucket(elsewhere), nil)
	check(err)
	_, err = l.Append(provenance.Record{Kind: provenance.KindNote, Tool: "started"})
	check(err)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	check(l.Close())
	check(stop(ctx))
	check(os.RemoveAll(disk))

	report, err := provenance.Verify(ctx, elsewhere, provenance.VerifyConfig{Key: l.PublicKey()})
	check(err)
	fmt.Println(report.Size, "record verified")
	// Output: 1 record verified
}
