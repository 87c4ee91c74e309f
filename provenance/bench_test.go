package provenance

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"testing"
	"time"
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

// BenchmarkCommitAgainstSlog takes turns between a commit and a synced slog
// line with the same content, so that both meet the same disk.
func BenchmarkCommitAgainstSlog(b *testing.B) {
	f := newFixture(b)
	l := f.open()
	plain, err := os.Create(filepath.Join(f.root, "slog.jsonl"))
	f.ok(err)
	logger := slog.New(slog.NewJSONHandler(plain, nil))
	var ours, theirs time.Duration
	for b.Loop() {
		start := time.Now()
		f.id(l.Commit(typical))
		middle := time.Now()
		e := typical.Effects[0]
		logger.Info("call", "token", typical.Token, "tool", typical.Tool, "args", typical.Args, "decision", "allowed",
			"effect", e.Name, "target", e.Target, "size", e.Size, "digest", e.Digest)
		f.ok(plain.Sync())
		ours, theirs = ours+middle.Sub(start), theirs+time.Since(middle)
	}
	f.ok(plain.Close())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(ours.Microseconds())/float64(b.N), "µs/commit")
	b.ReportMetric(float64(theirs.Microseconds())/float64(b.N), "µs/slog")
	b.ReportMetric(float64(ours)/float64(theirs), "ratio")
}

func BenchmarkCommit(b *testing.B) {
	for _, writers := range []int{1, 64} {
		b.Run(fmt.Sprint("writers=", writers), func(b *testing.B) {
			l := newFixture(b).open()
			var wg sync.WaitGroup
			var taken atomic.Int64
			b.ResetTimer()
			for range writers {
				wg.Go(func() {
					for taken.Add(1) <= int64(b.N) {
						if _, err := l.Commit(typical); err != nil {
							b.Error(err)
						}
					}
				})
			}
			wg.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
		})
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
