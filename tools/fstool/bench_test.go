package fstool

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
)

// The two kinds of read take turns and medians are reported, so that other load
// on the machine falls on both alike.
func BenchmarkRead4KiB(b *testing.B) {
	const name, batch = "src/pkg/file.go", 50
	x := setUp(b, map[string]string{name: strings.Repeat("x", 4096)})
	ctx, path := x.Context(capability.Write(".")), x.path(name)
	timed := func(read func() ([]byte, error)) float64 {
		start := time.Now()
		for range batch {
			if _, err := read(); err != nil {
				b.Fatal(err)
			}
		}
		return float64(time.Since(start)) / batch
	}
	var bare, guarded []float64
	for b.Loop() {
		bare = append(bare, timed(func() ([]byte, error) { return os.ReadFile(path) }))
		guarded = append(guarded, timed(func() ([]byte, error) { return x.ReadFile(ctx, name) }))
	}
	median := func(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(bare), "ns/bare")
	b.ReportMetric(median(guarded), "ns/guarded")
	b.ReportMetric(median(guarded)/median(bare), "times")
}
