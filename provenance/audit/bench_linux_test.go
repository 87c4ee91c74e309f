package audit

import (
	"fmt"
	"io"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/provenance"
)

// fill logs about n records under real tokens: a delegation, and then calls to
// make up each. Of every ten lines, five are reads, two a write, two a tool's
// call and one a denial. No path comes twice.
func (w *world) fill(n, each int) {
	root := w.Context(capability.Write("."), mail())
	digest := provenance.Digest(nil)
	for task := range n / each {
		ctx, done := w.delegate(root, fmt.Sprint("task ", task), capability.Read("."), capability.Write("a"), mail())
		for i := 0; i < each-3; i++ { // the link, and the notes of its beginning and end
			r := provenance.Record{
				Kind: provenance.KindCall, Decision: provenance.Allowed, Token: idOf(ctx), Tool: "fs.read",
			}
			r.Effects = []provenance.Effect{{
				Name: "fs.read", Target: w.path(fmt.Sprintf("a/%d/%d.go", task, i)), Digest: digest,
			}}
			switch i % 10 {
			case 0:
				r.Kind, r.Tool, r.Effects[0].Name = provenance.KindIntent, "fs.write", "fs.write"
			case 2:
				r.Kind, r.Tool, r.Args, r.Effects = provenance.KindIntent, "mail", []byte(toOps), nil
			case 4:
				r.Decision, r.Reason = provenance.Denied, "it is not within the grant"
			}
			if id := w.forge(r); r.Kind == provenance.KindIntent {
				w.forge(provenance.Record{
					Kind: provenance.KindResult, Cause: id, Token: r.Token, Tool: r.Tool, Effects: r.Effects,
				})
				i++
			}
		}
		done()
	}
}

// watchMemory samples what the runtime has mapped and not given back.
func watchMemory() (stop func() (peak uint64)) {
	debug.FreeOSMemory()
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	var peak uint64
	var watching sync.WaitGroup
	done := make(chan struct{})
	watching.Go(func() {
		for {
			metrics.Read(samples)
			peak = max(peak, samples[0].Value.Uint64()-samples[1].Value.Uint64())
			select {
			case <-done:
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	})
	return func() uint64 { close(done); watching.Wait(); return peak }
}

// cpuTime depends less than the clock does on what else the machine is doing.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkLog(b *testing.B) {
	for _, size := range []struct{ records, each int }{{10_000, 100}, {100_000, 100}, {1_000_000, 100}, {100_000, 5}} {
		b.Run(fmt.Sprintf("records=%d/links=%d", size.records, size.records/size.each), func(b *testing.B) {
			w := newWorld(b)
			w.fill(size.records, size.each)
			w.must(w.Log.Close())
			measure := func(name string, f func() error) {
				b.Run(name, func(b *testing.B) {
					stop, before := watchMemory(), cpuTime(b)
					for b.Loop() {
						if err := f(); err != nil {
							b.Error(err)
						}
					}
					b.ReportMetric(float64(stop())/(1<<20), "peak-MiB")
					b.ReportMetric(float64((cpuTime(b)-before).Microseconds())/float64(b.N*size.records),
						"cpu-µs/record")
				})
			}
			measure("verify", func() error {
				result, err := Verify(b.Context(), w.LogDir(), w.config())
				if err == nil &&
					(result.Size < int64(size.records) || result.Replay.Verified == 0 || result.Replay.Partial > 0) {
					err = fmt.Errorf("got %+v and %+v", result.Report, result.Replay)
				}
				return err
			})
			measure("show", func() error { return WriteTree(io.Discard, w.all(), Style{Workspace: w.workspace}) })
			measure("report", func() error {
				return WriteReport(b.Context(), io.Discard, w.LogDir(), w.config(), View{})
			})
		})
	}
}
