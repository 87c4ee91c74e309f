package provenance

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"
)

var errSinkDown = errors.New("the sink is down")

// A memorySink keeps every batch that it is offered, even while it fails.
type memorySink struct {
	mu      sync.Mutex
	offered []Batch
	answer  func(context.Context) error
}

func (s *memorySink) Store(ctx context.Context, b Batch) error {
	s.mu.Lock()
	s.offered = append(s.offered, b)
	answer := s.answer
	s.mu.Unlock()
	if answer == nil {
		return nil
	}
	return answer(ctx)
}

func (s *memorySink) set(answer func(context.Context) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer = answer
}

func (s *memorySink) batches() []Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.offered)
}

func down(context.Context) error { return errSinkDown }

func (f *fixture) ship(l *Log, sink Sink) func(context.Context) error {
	f.Helper()
	stop, err := l.Ship(sink, nil)
	f.ok(err)
	return stop
}

func (f *fixture) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(f.Context(), d)
	f.Cleanup(cancel)
	return ctx
}

// wantWhole checks that the batches are the log: in order, with no gap, and the same when repeated.
func (f *fixture) wantWhole(batches []Batch) {
	f.Helper()
	var lines []byte
	var records []Record
	var last Batch
	for _, b := range batches {
		if reflect.DeepEqual(b, last) {
			continue
		}
		if b.First != last.Next || b.Key != f.key() {
			f.Fatalf("after records %d to %d came %d to %d, under %s", last.First, last.Next, b.First, b.Next, b.Key)
		}
		lines = append(lines, b.Lines...)
		records = append(records, b.Records...)
		last = b
	}
	if !bytes.Equal(lines, f.contents()) {
		f.Fatalf("the sink has %d bytes, which are not the log's %d", len(lines), len(f.contents()))
	}
	if want := f.read(Filter{}); !reflect.DeepEqual(records, want) {
		f.Fatalf("the sink has %d records, which are not the log's %d", len(records), len(want))
	}
	if report := f.verify(); last.Checkpoint != report.Checkpoint || last.Next != report.Size {
		f.Fatalf("the last batch ends at %d, with %q", last.Next, last.Checkpoint)
	}
}

func inBubble(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t)) })
}

func TestShipDeliversWhatIsSealedAndThenRests(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		l, sink := f.openManual(), new(memorySink)
		stop := f.ship(l, sink)
		f.id(l.Append(call("a")))
		time.Sleep(time.Hour)
		if len(sink.batches()) != 0 {
			t.Fatal("an unsealed record was delivered")
		}
		f.id(l.Commit(call("b")))
		time.Sleep(time.Second)
		f.wantWhole(sink.batches())

		// If anything polled, it would find this, and a century would never pass.
		other := f.open()
		f.id(other.Commit(call("c")))
		f.ok(other.Close())
		time.Sleep(100 * 365 * 24 * time.Hour)
		if n := len(sink.batches()); n != 1 {
			t.Fatalf("an idle log sent %d batches", n)
		}

		f.id(l.Append(call("d")))
		f.ok(l.Close())
		f.ok(stop(f.within(time.Second)))
		f.ok(stop(f.within(time.Second)))
		f.wantWhole(sink.batches())
	})
}

func TestShipBacksOffAndRepeatsTheSameBatch(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		l, sink := f.open(), &memorySink{answer: down}
		var reports []error
		stop, err := l.Ship(sink, func(err error) { reports = append(reports, err) })
		f.ok(err)
		for range 10 {
			f.id(l.Commit(call("t")))
			time.Sleep(time.Minute)
		}
		if n := len(sink.batches()); n < 10 || n > 40 {
			t.Errorf("%d attempts in ten simulated minutes", n)
		}
		sink.set(nil)
		time.Sleep(2 * maxRetry)
		f.wantWhole(sink.batches())
		f.ok(stop(f.within(time.Second)))
		if len(reports) != len(sink.batches())-2 || !errors.Is(reports[0], errSinkDown) {
			t.Errorf("%d attempts were reported as %v", len(sink.batches()), reports)
		}
	})
}

func TestStopSaysWhatWasNotDeliveredAndTheNextShipGoesOn(t *testing.T) {
	hangs := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	deaf := func(context.Context) error { time.Sleep(time.Hour); return errSinkDown }
	for name, answer := range map[string]func(context.Context) error{"fails": down, "hangs": hangs, "deaf": deaf} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fixture) {
				l, sink := f.open(), new(memorySink)
				stop := f.ship(l, sink)
				f.id(l.Commit(call("delivered")))
				time.Sleep(time.Second)
				sink.set(answer)
				start := time.Now()
				f.id(l.Commit(call("offered")))
				synctest.Wait()
				f.id(l.Commit(call("later")))
				f.ok(l.Close())
				err := stop(f.within(5 * time.Second))
				wantError(t, err, "from 1 on")
				if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 5*time.Second {
					t.Errorf("after a simulated %v: %v", time.Since(start), err)
				}
				time.Sleep(2 * time.Hour)

				sink.set(nil)
				f.ok(f.ship(f.open(), sink)(f.within(time.Second)))
				f.wantWhole(sink.batches())
			})
		})
	}
}

func TestASinkThatHangsIsTriedAgain(t *testing.T) {
	inBubble(t, func(_ *testing.T, f *fixture) {
		l, sink := f.open(), &memorySink{answer: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }}
		stop := f.ship(l, sink)
		f.id(l.Commit(call("t")))
		time.Sleep(time.Second)
		sink.set(nil)
		time.Sleep(2 * storeTimeout)
		f.ok(stop(f.within(time.Second)))
		f.wantWhole(sink.batches())
	})
}

func TestNothingUnsyncedIsShipped(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		d := f.disk()
		l, sink := f.openManual(), new(memorySink)
		stop := f.ship(l, sink)
		d.set(func() { d.failSync = true })
		if _, err := l.Commit(call("t")); err == nil || l.Close() == nil {
			t.Fatal("the sync did not fail")
		}
		wantError(t, stop(f.within(time.Second)), "from 0 on")
		if len(sink.batches()) != 0 {
			t.Error("a checkpoint that a power cut could take back has left the machine")
		}
	})
}

func TestABacklogGoesInBoundedBatchesOfWholeRecords(t *testing.T) {
	f := newFixture(t)
	f.rollAt = 300 << 10
	l := f.openManual()
	bulky := call("bulky")
	bulky.Args = object(t, map[string]string{"text": strings.Repeat("x ", 25000)})
	long := call("long") // of so many lines that it spans commits and segments
	for range 600 {
		long.Effects = append(long.Effects, Effect{Name: "fs.read", Target: strings.Repeat("p", 4000)})
	}
	for i := range 60 {
		f.id(l.Append(bulky))
		if i == 10 {
			f.id(l.Append(long))
		}
	}
	f.crash(l)
	last := f.segments()[len(f.segments())-1]
	f.store(last, append(f.load(last), make([]byte, 3*maxRecordSize)...)) // as a power cut may leave

	l, sink := f.open(), new(memorySink)
	f.ok(l.flush())
	stop := f.ship(l, sink)
	f.ok(errors.Join(l.Close(), stop(t.Context())))
	f.wantWhole(sink.batches())
	for _, b := range sink.batches()[1:] { // the first has the long record
		if len(b.Lines) > batchSize+maxCommitBytes+maxRecordSize {
			t.Errorf("a batch has %d bytes", len(b.Lines))
		}
	}
	if report := f.verify(); len(sink.batches()) < 3 || len(f.segments()) < 4 || report.Torn != 1 {
		t.Errorf("%d batches, %d segments, %+v", len(sink.batches()), len(f.segments()), report)
	}
}

func TestWritersTakeTurnsAtTheSink(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var busy sync.Mutex
		sink := &memorySink{answer: func(context.Context) error {
			if !busy.TryLock() {
				t.Error("two batches at once")
				return nil
			}
			defer busy.Unlock()
			time.Sleep(300 * time.Millisecond)
			return nil
		}}
		f.rollAt = 4 << 10
		var g errgroup.Group
		for range 3 {
			l := f.open()
			stop := f.ship(l, sink)
			g.Go(func() error {
				for range 20 {
					if _, err := l.Append(call("t")); err != nil {
						return err
					}
					time.Sleep(rand.N(time.Second))
				}
				return errors.Join(l.Close(), stop(f.within(time.Minute)))
			})
		}
		f.ok(g.Wait())
		f.wantWhole(sink.batches())
	})
}

func TestShipStopsAtDamage(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		l, sink := f.open(), new(memorySink)
		f.id(l.Commit(call("refund")))
		f.store(f.segments()[0], bytes.Replace(f.contents(), []byte("refund"), []byte("search"), 1))
		err := f.ship(l, sink)(f.within(time.Second))
		if _, isDamage := errors.AsType[*DamageError](err); !isDamage || len(sink.batches()) != 0 {
			t.Errorf("%d batches, and %v", len(sink.batches()), err)
		}
	})
}

func TestShipRefusesMisuse(t *testing.T) {
	f := newFixture(t)
	l := f.open()
	_, err := l.Ship(nil, nil)
	wantError(t, err, "no sink")
	stop := f.ship(l, new(memorySink))
	_, err = l.Ship(new(memorySink), nil)
	wantError(t, err, "already has a sink")
	f.ok(errors.Join(l.Close(), stop(t.Context())))
	if _, err = l.Ship(new(memorySink), nil); !errors.Is(err, ErrClosed) {
		t.Error(err)
	}
}

// storedShipment copies a log of two commits, of which version 1 had delivered the first
// and offered the second. It is never changed, and its keys protect nothing.
func storedShipment(t *testing.T) *fixture {
	f := newFixture(t)
	f.ok(os.CopyFS(f.root, os.DirFS("testdata/shipped/v1")))
	return f
}

func TestAStoredBookmarkIsHonoured(t *testing.T) {
	f := storedShipment(t)
	l, sink := f.open(), new(memorySink)
	f.id(l.Commit(call("third")))
	f.ok(f.ship(l, sink)(t.Context()))
	var got []string
	for _, b := range sink.batches() {
		got = append(got, fmt.Sprint(b.First, b.Next, " ", b.Records[0].Tool))
	}
	if want := []string{"1 2 second", "2 3 third"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestABookmarkThatCannotBeTrustedIsRefused(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{`"version":1`, `"version":9`, "upgrade"},
		{`"version":1`, `"version"`, "damaged"},
		{`"offered":2`, `"offered":1`, "damaged"},
		{`"segment":0`, `"segment":1`, "is missing"},
		{`"offset":`, `"offset":9`, "no longer holds"},
		{`"root":`, `"root":"` + strings.Repeat("A", 43) + `=","was":`, "no longer holds"},
	} {
		f := storedShipment(t)
		path := filepath.Join(f.dir, bookmarkFile)
		f.store(path, bytes.Replace(f.load(path), []byte(c.from), []byte(c.to), 1))
		_, err := f.open().Ship(new(memorySink), nil)
		wantError(t, err, c.want)
	}
}

func FuzzBookmark(f *testing.F) {
	const most = 1<<63 - 1
	f.Add(bookmark{}.encode())
	f.Add(bookmark{Size: most - 1, Segment: most - 1, Offset: most, Line: 1<<31 - 1, Offered: most}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := parseBookmark(data)
		if err != nil {
			return
		}
		again, err := parseBookmark(b.encode())
		b.Version = bookmarkVersion
		if err != nil || again != b || len(b.encode()) != bookmarkSize {
			t.Fatalf("%+v was read back as %+v, %v", b, again, err)
		}
	})
}

// A folderSink keeps the first copy of each batch, and refuses a second that differs.
type folderSink string

func (dir folderSink) Store(_ context.Context, b Batch) error {
	path := filepath.Join(string(dir), b.Name())
	if err := createOnce(path, string(b.Lines)); err != nil {
		return err
	}
	if kept, err := os.ReadFile(path); err != nil || !bytes.Equal(kept, b.Lines) {
		return fmt.Errorf("%s came again, and differs", b.Name())
	}
	return nil
}

// An announcedSink says when it has a batch, and is slow to acknowledge it.
type announcedSink struct{ folderSink }

func (s announcedSink) Store(ctx context.Context, b Batch) error {
	err := s.folderSink.Store(ctx, b)
	fmt.Println("stored")
	time.Sleep(5 * time.Millisecond)
	return err
}

const shippedRollAt = 4 << 10

func init() {
	children["ship"] = func(root string) error {
		f := fixtureAt(nil, root)
		f.rollAt = shippedRollAt
		l, err := f.tryOpen()
		if err != nil {
			return err
		}
		sink := announcedSink{folderSink(filepath.Join(root, "copy"))}
		_, err = l.Ship(sink, func(err error) { fmt.Fprintln(os.Stderr, err) })
		for ; err == nil; time.Sleep(20 * time.Millisecond) {
			if _, err = l.Commit(call("t")); err == nil {
				_, err = l.Append(call("t"))
			}
		}
		return err
	}
}

// killShipper kills a process at about the time when its sink has taken a batch.
func killShipper(root string) error {
	cmd := child("ship", root)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	bufio.NewScanner(stdout).Scan()
	time.Sleep(rand.N(10 * time.Millisecond))
	_ = cmd.Process.Kill()
	if err := cmd.Wait(); err == nil || stderr.Len() > 0 {
		return errors.Join(errors.New("the process failed by itself: "+stderr.String()), err)
	}
	return nil
}

func TestKillsLoseNoBatch(t *testing.T) {
	f, copied := newFixture(t), newFixture(t)
	f.rollAt = shippedRollAt
	copied.dir, copied.keyDir = filepath.Join(f.root, "copy"), f.keyDir
	f.ok(os.Mkdir(copied.dir, 0o700))
	var g errgroup.Group
	g.SetLimit(3)
	for range 18 {
		g.Go(func() error { return killShipper(f.root) })
	}
	f.ok(g.Wait())
	l := f.open()
	stop := f.ship(l, folderSink(copied.dir))
	f.ok(errors.Join(l.Close(), stop(f.within(time.Minute))))
	if !bytes.Equal(copied.contents(), f.contents()) || *copied.verify() != *f.verify() {
		t.Errorf("the copy is %+v, and the log %+v", copied.verify(), f.verify())
	}
	t.Logf("%d segments, %d batches, %+v", len(f.segments()), len(copied.segments()), f.verify().Size)
}
