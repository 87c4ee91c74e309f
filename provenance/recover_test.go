package provenance

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func TestAppendIsVisibleAtOnceAndSealedUnasked(t *testing.T) {
	f := newFixture(t)
	d := f.disk()
	id := f.id(f.open().Append(call("t")))
	if f.states()[id] == "" {
		t.Error("the record is not in the file")
	}
	eventually(t, "it is synced", func() bool { return f.afterPowerCut(d).states()[id] == Sealed })
}

func TestCommitsShareASync(t *testing.T) {
	f := newFixture(t)
	d := f.disk()
	l := f.openManual()
	started, release := make(chan bool, 2), make(chan bool)
	d.onSync = func() { started <- true; <-release }
	var g errgroup.Group
	var returned atomic.Int32
	commit := func() error { _, err := l.Commit(call("t")); returned.Add(1); return err }
	g.Go(commit)
	<-started
	for range 63 {
		g.Go(commit)
	}
	eventually(t, "all have written", func() bool { return len(f.states()) == 64 })
	if n := returned.Load(); n != 0 {
		t.Errorf("%d commits returned before any sync", n)
	}
	close(release)
	f.ok(g.Wait())
	if report := f.afterPowerCut(d).verify(); d.syncs != 2 || report.Size != 64 {
		t.Errorf("%d syncs for %+v", d.syncs, report)
	}
}

func TestFailedSyncIsAnErrorAndLeavesNoHole(t *testing.T) {
	for _, rollAt := range []int64{1, segmentSize} {
		f := newFixture(t)
		f.rollAt = rollAt
		d := f.disk()
		l := f.openManual()
		f.id(l.Commit(call("before")))
		d.set(func() { d.failSync = true })
		for range 2 {
			if _, err := l.Commit(call("during")); !errors.Is(err, syscall.EIO) {
				t.Fatalf("got %v", err)
			}
		}
		d.set(func() { d.failSync = false })
		id := f.id(l.Commit(call("after")))
		after := f.afterPowerCut(d)
		if after.verify(); after.states()[id] != Sealed {
			t.Error("an acknowledged record is not durable")
		}
	}
}

// The disk fills at every byte of a commit, and again while recovering from that.
func TestWritingResumesWhereverTheDiskFills(t *testing.T) {
	f := newFixture(t)
	f.rollAt = 5000
	d := f.disk()
	l := f.openManual()
	var acked []string
	for room := 0; ; room += stride {
		d.set(func() { d.room = room })
		id, err := l.Commit(call("t"))
		if err == nil {
			acked = append(acked, id)
			break
		}
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatal(err)
		}
		d.set(func() { d.room = room * 7 % 300 })
		if _, err := l.Commit(call("t")); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("with room for %d: %v", room, err)
		}
		if room%100 == 0 {
			f.verify() // even while it is full
		}
		d.set(func() { d.room = 1 << 30 })
		acked = append(acked, f.id(l.Commit(call("t"))))
	}
	after := f.afterPowerCut(d)
	if report := after.verify(); report.Torn < int64(400/stride) || report.Recovered != 0 {
		t.Errorf("%+v", report)
	}
	after.wantSealed(acked)
}

func (f *fixture) wantSealed(ids []string) {
	f.Helper()
	states := f.states()
	for _, id := range ids {
		if states[id] != Sealed {
			f.Fatalf("acknowledged record %s is %q", id, states[id])
		}
	}
}

func TestCrashAtAnyByteIsKeptAndMarked(t *testing.T) {
	f := newFixture(t)
	f.disk() // spares the real syncs
	l := f.openManual()
	first := f.id(l.Commit(call("first")))
	path, headPath := f.segments()[0], filepath.Join(f.dir, headFile)
	base, head := len(f.load(path)), f.load(headPath)
	second := f.id(l.Commit(call("second")))
	f.ok(l.Close())
	data := f.load(path)
	recordEnd := base + bytes.IndexByte(data[base:], '\n') + 1
	for size := base + 1; size < len(data); size += stride {
		f.store(path, data[:size])
		f.store(headPath, head)
		if report := f.verify(); report.Size != 1 || report.Unsealed == 0 || report.FirstUnsealed.Line != 3 {
			t.Fatalf("cut at %d: %+v", size, report)
		}
		f.ok(f.open().Close())
		want, recovered, torn := Recovered, int64(1), int64(1)
		switch {
		case size < recordEnd:
			want, recovered = "", 0
		case size == recordEnd:
			torn = 0
		case size == len(data)-1: // the checkpoint lacks only its newline
			want, recovered, torn = Sealed, 0, 0
		}
		report, states := f.verify(), f.states()
		if report.Recovered != recovered || report.Torn != torn || report.Unsealed != 0 || states[first] != Sealed || states[second] != want {
			t.Fatalf("cut at %d: %+v, %v", size, report, states)
		}
		if !bytes.HasPrefix(f.load(path), data[:size]) {
			t.Fatalf("cut at %d: the tail was not kept", size)
		}
	}
}

func TestAnyDebrisIsRecovered(t *testing.T) {
	for _, debris := range []string{strings.Repeat("\x00", 1<<20), "\x00\x00\x00\"}\n\n{\"v\":1", strings.Repeat("x\n", 3*maxCommitLines)} {
		f := newFixture(t)
		l := f.open()
		ids := []string{f.id(l.Commit(call("before")))}
		f.ok(l.Close())
		f.store(f.segments()[0], append(f.contents(), debris...))
		ids = append(ids, f.id(f.open().Commit(call("after"))))
		if f.wantSealed(ids); f.verify().Torn == 0 {
			t.Error("nothing was marked")
		}
	}
}

func TestOnlyADeadWritersRecordsAreMarked(t *testing.T) {
	f := newFixture(t)
	alive, doomed := f.openManual(), f.openManual()
	slow := f.id(alive.Append(call("slow")))
	f.id(f.open().Commit(call("third")))
	if got := f.read(Filter{}); len(got) != 2 || got[0].ID != slow || got[0].State != Sealed {
		t.Fatalf("a live writer was taken for a crash: %+v", got)
	}

	sound, lost := f.id(alive.Append(call("sound"))), f.id(doomed.Append(call("lost")))
	f.crash(doomed)
	f.open()
	if states := f.states(); states[sound] != Sealed || states[lost] != Recovered || f.verify().Recovered != 1 {
		t.Errorf("%v", states)
	}
	_, err := Prove(t.Context(), f.dir, f.key(), lost)
	wantError(t, err, "is recovered")
	if left, _ := os.ReadDir(filepath.Join(f.dir, writersDir)); len(left) != 3 {
		t.Errorf("%d writers are listed", len(left))
	}
}

func TestWritersShareALogWhileItIsVerified(t *testing.T) {
	f := newFixture(t)
	f.rollAt = 8 << 10
	logs := make([]*Log, 4)
	var g errgroup.Group
	for i := range logs { // they race to make the keys, too
		g.Go(func() (err error) { logs[i], err = f.tryOpen(); return err })
	}
	f.ok(g.Wait())
	for _, l := range logs {
		for _, write := range []func(Record) (string, error){l.Append, l.Commit, l.Commit} {
			g.Go(func() (err error) {
				for i := 0; i < 40 && err == nil; i++ {
					_, err = write(call("t"))
				}
				return err
			})
		}
	}
	for range 10 {
		f.verify()
	}
	f.ok(g.Wait())
	for _, l := range logs {
		f.ok(l.Close())
	}
	if report := f.verify(); report.Size != 480 || report.Unsealed != 0 || len(f.segments()) < 5 {
		t.Errorf("%+v in %d segments", report, len(f.segments()))
	}
}

func TestOpenDoesNotReadHistory(t *testing.T) {
	f := newFixture(t)
	l := f.openManual()
	for range maxCommitLines + 10 {
		f.id(l.Append(call("t")))
	}
	f.ok(l.Close())
	data := f.contents()
	blanked := bytes.Clone(data)
	clear(blanked[:bytes.LastIndex(data, []byte(sealPrefix))-1])
	f.store(f.segments()[0], blanked)
	f.id(f.open().Commit(call("t")))
	f.store(f.segments()[0], append(data, f.contents()[len(data):]...))
	if report := f.verify(); report.Size != maxCommitLines+11 || report.Checkpoints != 3 {
		t.Errorf("%+v", report)
	}
}

func TestLastSealIsFoundAtAnyDistance(t *testing.T) {
	text := fmt.Appendf(nil, "x\n%s\n", encode(&seal{Note: strings.Repeat("n", 60000)}))
	for after := 0; after < 900000; after += 7919 * stride {
		data := append(bytes.Clone(text), bytes.Repeat([]byte("y"), after)...)
		if end, err := lastSeal(bytes.NewReader(data), int64(len(data)), func(*seal) bool { return true }); end != int64(len(text)) {
			t.Fatalf("with %d bytes after it: %d, %v", after, end, err)
		}
	}
}

func TestWritingStopsIfTheSegmentIsTakenAway(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be removed")
	}
	for part, take := range map[string]func(string) error{"removed": os.Remove, "cut short": func(p string) error { return os.Truncate(p, 10) }} {
		f := newFixture(t)
		l := f.open()
		f.id(l.Commit(call("t")))
		f.ok(take(f.segments()[0]))
		_, err := l.Commit(call("t"))
		wantError(t, err, part)
		_, err = l.Append(call("t"))
		wantError(t, err, part)
	}
}

func TestClosingLosesNoAcknowledgedRecord(t *testing.T) {
	f := newFixture(t)
	l := f.open()
	acked := make([][]string, 8)
	var g errgroup.Group
	for i := range acked {
		g.Go(func() error {
			for {
				id, err := []func(Record) (string, error){l.Append, l.Commit}[i%2](call(fmt.Sprint(i)))
				if errors.Is(err, ErrClosed) {
					return nil
				} else if err != nil {
					return err
				}
				acked[i] = append(acked[i], id)
			}
		})
	}
	f.id(l.Commit(call("t")))
	f.ok(errors.Join(l.Close(), l.Close(), g.Wait()))
	for _, ids := range acked {
		f.wantSealed(ids)
	}
}

func TestKeys(t *testing.T) {
	f := newFixture(t)
	l := f.open()
	f.id(l.Commit(call("t")))
	f.ok(l.Close())
	for _, name := range []string{signerFile, hmacFile, verifierFile} {
		path := filepath.Join(f.keyDir, name)
		if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s: %v, %v", name, info, err)
		}
		data := f.load(path)
		f.store(path, data[:20])
		_, err := f.tryOpen()
		wantError(t, err, name)
		f.store(path, data)
	}
	before := f.contents()
	for keyDir, part := range map[string]string{"": "KeyDir", f.dir: "outside the log", filepath.Join(f.dir, "k"): "outside the log", t.TempDir(): "restore the log's keys"} {
		_, err := Open(f.dir, Config{KeyDir: keyDir})
		wantError(t, err, part)
	}
	if !bytes.Equal(before, f.contents()) || f.open().PublicKey() != f.key() {
		t.Error("a refusal changed the log or its keys")
	}
}
