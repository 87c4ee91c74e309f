package provenance

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"testing"
)

var typical = Record{
	Kind: KindCall, Token: NewID(), Tool: "read_file", Args: []byte(`{"path":"/work/project/internal/server/handler.go"}`), Decision: Allowed,
	Effects: []Effect{{Name: "fs.read", Target: "/work/project/internal/server/handler.go", Size: 4096, Digest: Digest(nil)}},
}

func BenchmarkAppend(b *testing.B) {
	f := newFixture(b)
	l := f.open()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := l.Append(typical); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkScale uses logs with a checkpoint after every 100 records.
func BenchmarkScale(b *testing.B) {
	for _, size := range []int{1000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint("records=", size), func(b *testing.B) {
			f := newFixture(b)
			l := f.openManual()
			for i := range size {
				write := l.Append
				if i%100 == 99 {
					write = l.Commit
				}
				f.id(write(typical))
			}
			f.ok(l.Close())
			b.Run("open", func(b *testing.B) {
				for b.Loop() {
					l, err := Open(f.dir, Config{KeyDir: f.keyDir})
					f.ok(err)
					f.ok(l.Close())
				}
			})
			b.Run("verify", func(b *testing.B) {
				measure(b, size, func() int { return int(f.verify().Size) })
			})
			b.Run("read", func(b *testing.B) {
				measure(b, size, func() (n int) {
					for _, err := range Read(b.Context(), f.dir, Filter{}) {
						if err == nil {
							n++
						}
					}
					return n
				})
			})
		})
	}
}

// measure reports the time for each record, and all the memory that the Go
// runtime has ever mapped, which bounds the peak.
func measure(b *testing.B, size int, pass func() int) {
	runtime.GC()
	for b.Loop() {
		if n := pass(); n != size {
			b.Fatalf("passed over %d records of %d", n, size)
		}
	}
	mapped := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	metrics.Read(mapped)
	b.ReportMetric(float64(mapped[0].Value.Uint64())/(1<<20), "peak-MiB")
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/record")
}
