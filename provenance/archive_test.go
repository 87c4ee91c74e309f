package provenance

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
)

// links is a carrier of every link.
type links []Record

func (c *links) See(r Record, leaves bool) error {
	if leaves && r.Link != nil {
		*c = append(*c, r)
	}
	return nil
}

func (c *links) Carry(func(string) bool) ([]Record, error) { return *c, nil }

func (f *fixture) to() string { return filepath.Join(f.root, "archive") }

func (f *fixture) tryArchive(l *Log, before time.Time) (Archived, error) {
	return l.Archive(context.Background(), ArchiveConfig{Before: before, To: f.to()}, new(links))
}

func (f *fixture) archive(l *Log, before time.Time) Archived {
	f.Helper()
	moved, err := f.tryArchive(l, before)
	f.ok(err)
	return moved
}

// commits writes n calls, and returns their ids and a time after them and before any other.
func (f *fixture) commits(l *Log, n int) (ids []string, after time.Time) {
	f.Helper()
	for range n {
		ids = append(ids, f.id(l.Commit(call("t"))))
	}
	return ids, pause()
}

func pause() time.Time {
	time.Sleep(time.Millisecond)
	defer time.Sleep(time.Millisecond)
	return time.Now()
}

// calls returns the ids of the calls that verify, having checked that Read gives the same.
func (f *fixture) calls(archive string) (ids []string) {
	f.Helper()
	_, err := Verify(f.Context(), f.dir, VerifyConfig{Key: f.key(), Archive: archive, Each: func(r Record) error {
		if r.Kind == KindCall {
			ids = append(ids, r.ID)
		}
		return nil
	}})
	f.ok(err)
	var read []string
	for _, r := range f.read(Filter{Archive: archive, Tool: "t"}) {
		read = append(read, r.ID)
	}
	f.same(read, ids)
	return ids
}

func (f *fixture) same(got, want []string) {
	f.Helper()
	if !slices.Equal(got, want) {
		f.Fatalf("got %d records, want %d:\n%q\n%q", len(got), len(want), got, want)
	}
}

func TestArchiveMovesOldRecords(t *testing.T) {
	for _, rollAt := range []int64{segmentSize, 2000, 1} {
		f := newFixture(t)
		f.rollAt = rollAt
		l, idle := f.open(), f.open()
		f.ok(l.AppendLink(Link{ID: "a", JWS: strings.Repeat("j", maxLink)}))
		old, cut := f.commits(l, 7)
		kept := f.verify().Checkpoint
		recent, _ := f.commits(l, 4)
		original := f.contents()

		if moved := f.archive(l, cut); moved.Records != 10 || f.verify().From != 10 {
			t.Fatalf("moved %+v", moved)
		}
		f.same(f.calls(""), recent)
		f.same(f.calls(f.to()), slices.Concat(old, recent))
		if first := f.read(Filter{})[0]; first.State != Carried || len(first.Link.JWS) != maxLink {
			t.Errorf("the log begins with a %s that is %s", first.Kind, first.State)
		}
		if !bytes.HasPrefix(append(f.gunzip(), f.contents()...), original) {
			t.Error("the archive and the log are not the bytes that were written")
		}
		_, err := Verify(t.Context(), f.dir, VerifyConfig{Key: f.key(), Checkpoint: kept})
		f.ok(err)
		for archive, ids := range map[string][]string{"": recent, f.to(): {old[0], old[6], recent[0]}} {
			for _, id := range ids {
				proof, err := ProveArchived(t.Context(), f.dir, archive, f.key(), id)
				f.ok(err)
				if r, err := CheckProof(proof, f.key()); err != nil || r.ID != id {
					t.Errorf("proved %s, %v", r.ID, err)
				}
			}
		}
		_, err = Prove(t.Context(), f.dir, f.key(), old[0])
		wantError(t, err, "archive")

		// The idle writer sleeps through all of these.
		f.archive(l, pause())
		f.archive(l, pause())
		before := f.contents()
		if moved := f.archive(l, cut); moved.Records != 0 || !bytes.Equal(before, f.contents()) {
			t.Errorf("with nothing to move, it moved %+v or wrote to the log", moved)
		}
		last, _ := f.commits(idle, 1)
		f.same(f.calls(""), last)
		f.same(f.calls(f.to()), slices.Concat(old, recent, last))
		_, err = Verify(t.Context(), f.dir, VerifyConfig{Key: f.key(), Checkpoint: kept})
		wantError(t, err, "with the log's archive")
		_, err = Verify(t.Context(), f.dir, VerifyConfig{Key: f.key(), Checkpoint: kept, Archive: f.to()})
		f.ok(err)
	}
}

func (f *fixture) gunzip() (all []byte) {
	paths, err := filepath.Glob(filepath.Join(f.to(), "*.gz"))
	f.ok(err)
	for _, path := range paths {
		z, err := gzip.NewReader(bytes.NewReader(f.load(path)))
		f.ok(err)
		data, err := io.ReadAll(z)
		f.ok(err)
		all = append(all, data...)
	}
	return all
}

func TestACutIsNotAnArchive(t *testing.T) {
	f := newFixture(t)
	f.rollAt = 1
	l := f.open()
	f.ok(l.AppendLink(Link{ID: "a", JWS: "j"}))
	_, cut := f.commits(l, 2)
	f.commits(l, 2)
	f.archive(l, cut)
	path := filepath.Join(f.dir, startFile)
	signed := f.load(path)

	for i := 0; i < len(signed); i += stride {
		changed := bytes.Clone(signed)
		changed[i] ^= 1 << (i % 8)
		f.store(path, changed)
		if _, err := Verify(t.Context(), f.dir, VerifyConfig{Key: f.key()}); err == nil {
			t.Fatalf("it verified with byte %d of %s changed", i, startFile)
		}
	}
	s, err := parseStart(signed)
	f.ok(err)
	forged, err := encodeStart(s.position, nil, newFixture(t).open().w.keys.signer)
	f.ok(err)
	f.store(path, forged)
	wantError(t, f.damage(""), "start: the file was changed")
	f.ok(os.Remove(path))
	wantError(t, f.damage(""), "records 0 to 2 are missing")
	f.store(path, signed)
	f.verify()
	f.ok(os.Remove(f.segments()[0]))
	wantError(t, f.damage(""), "records 3 to 3 are missing")
}

func TestADamagedArchiveFails(t *testing.T) {
	f := newFixture(t)
	l := f.open()
	_, cut := f.commits(l, 3)
	f.archive(l, cut)
	path := packedPath(f.to(), 0)
	whole := f.load(path)
	flipped := bytes.Clone(whole)
	flipped[len(whole)/2] ^= 1
	for _, spoil := range []func(){
		func() { f.store(path, flipped) },
		func() { f.store(path, whole[:len(whole)-9]) },
		func() { f.store(path, nil) },
		func() { f.ok(os.Remove(path)) },
	} {
		spoil()
		_, err := Verify(t.Context(), f.dir, VerifyConfig{Key: f.key(), Archive: f.to()})
		if _, ok := errors.AsType[*DamageError](err); !ok {
			t.Errorf("got %v, want damage", err)
		}
		f.verify()
	}
}

func TestArchiveRefusesToLoseRecords(t *testing.T) {
	f := newFixture(t)
	l := f.open()
	ids, _ := f.commits(l, 2)
	backup := fixtureAt(t, t.TempDir())
	f.ok(os.CopyFS(backup.root, os.DirFS(f.root)))
	refused := func(l *Log, to, why string) {
		t.Helper()
		_, err := l.Archive(t.Context(), ArchiveConfig{Before: pause(), To: to}, new(links))
		wantError(t, err, why)
	}
	refused(l, "", "needs a folder")
	refused(l, filepath.Join(f.dir, "old"), "within the log")

	locks := map[string]string{archiveLockFile: "another process", writersDir + "/00ff": "older Writlet"}
	for name, why := range locks {
		held := flock.New(filepath.Join(f.dir, name))
		f.ok(held.Lock())
		refused(l, f.to(), why)
		f.ok(held.Close())
	}
	f.same(f.calls(""), ids)

	more, cut := f.commits(l, 1)
	f.archive(l, cut)
	refused(newFixture(t).open(), f.to(), "an archive of its own")
	refused(backup.open(), f.to(), "holds records that the log does not")
	f.same(f.calls(f.to()), append(ids, more...))

	path := backup.segments()[0]
	backup.store(path, bytes.Replace(backup.load(path), []byte(`"t"`), []byte(`"u"`), 1))
	refused(backup.open(), backup.to(), "not the record that was signed")
	_, err := backup.open().Archive(t.Context(), ArchiveConfig{To: backup.to(), Unverified: true}, new(links))
	wantError(t, err, "not the record that was signed") // since it would stay
}

func TestArchiveWaitsForTheSink(t *testing.T) {
	f := newFixture(t)
	l, sink := f.open(), &memorySink{answer: down}
	stop := f.ship(l, sink)
	first, cut := f.commits(l, 2)
	if moved := f.archive(l, cut); moved.Records != 0 || !moved.Undelivered {
		t.Fatalf("moved %+v", moved)
	}
	sink.set(nil)
	second, _ := f.commits(l, 2)
	f.ok(stop(f.within(time.Minute)))
	third, _ := f.commits(l, 2)

	// The bookmark is first after the cut, and then at it.
	if moved := f.archive(l, cut); moved.Start != 2 || moved.Undelivered {
		t.Fatalf("moved %+v", moved)
	}
	f.ok(f.ship(l, sink)(f.within(time.Minute)))
	fourth, cut := f.commits(l, 1)
	if moved := f.archive(l, cut); !moved.Undelivered {
		t.Fatalf("moved %+v", moved)
	}
	_, err := l.Archive(t.Context(), ArchiveConfig{Before: cut, To: f.to(), Unverified: true}, new(links))
	wantError(t, err, "its sink lacks them")
	f.same(f.calls(""), fourth)
	f.ok(f.ship(l, sink)(f.within(time.Minute)))

	copied := &fixture{TB: t, dir: t.TempDir(), keyDir: f.keyDir}
	for _, b := range sink.batches() {
		f.store(filepath.Join(copied.dir, b.Name()), b.Lines)
	}
	f.same(copied.calls(""), slices.Concat(first, second, third, fourth))
}

func TestArchiveBesideWritersAndAFollower(t *testing.T) {
	f := newFixture(t)
	f.rollAt = 8 << 10
	var writers errgroup.Group
	written := make([][]string, 3)
	for i := range written {
		l := f.open()
		writers.Go(func() error {
			for n := range 100 {
				write := l.Append
				if n%5 == 0 {
					write = l.Commit
				}
				id, err := write(call("t"))
				if err != nil {
					return err
				}
				written[i] = append(written[i], id)
				time.Sleep(time.Millisecond)
			}
			return l.Close()
		})
	}
	done := make(chan error, 1)
	go func() { done <- writers.Wait() }()
	l := f.open()
	for len(done) == 0 {
		f.archive(l, time.Now().Add(-5*time.Millisecond))
		f.verify()
	}
	f.ok(<-done)
	f.same(slices.Sorted(slices.Values(f.calls(f.to()))), slices.Sorted(slices.Values(slices.Concat(written...))))

	f.archive(l, pause())
	want, cut := f.commits(l, 1)
	more, _ := f.commits(l, 1)
	want = append(want, more...)
	var followed []string
	for r, err := range Follow(f.within(time.Minute), f.dir, Filter{Tool: "t"}) {
		f.ok(err)
		if followed = append(followed, r.ID); len(followed) == 2 {
			f.archive(l, cut)
			more, _ = f.commits(l, 1)
			want = append(want, more...)
		} else if len(followed) == 3 {
			break
		}
	}
	f.same(followed, want)
}

func init() { children["archive"] = archiveUntilKilled }

const archivedRollAt = 2000

func archiveUntilKilled(root string) error {
	steps, _ := strconv.Atoi(os.Getenv("STEPS"))
	archiveStep = func() {
		if steps--; steps < 0 {
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			select {}
		}
	}
	f := fixtureAt(nil, root)
	f.rollAt = archivedRollAt
	cut, _ := time.Parse(time.RFC3339Nano, os.Getenv("CUT"))
	l, err := f.tryOpen()
	if err == nil {
		_, err = f.tryArchive(l, cut)
	}
	return err
}

func TestArchiveKilledAtEveryStep(t *testing.T) {
	for steps := 0; ; steps++ {
		f := newFixture(t)
		f.rollAt = archivedRollAt
		l := f.open()
		old, cut := f.commits(l, 5)
		recent, _ := f.commits(l, 1)
		cmd := child("archive", f.root)
		cmd.Env = append(cmd.Env, fmt.Sprint("STEPS=", steps), "CUT="+cut.Format(time.RFC3339Nano))
		out, err := cmd.CombinedOutput()
		if len(out) > 0 {
			t.Fatalf("after %d steps: %s", steps, out)
		}
		all := slices.Concat(old, recent)
		f.same(f.calls(f.to()), all)
		if live := f.calls(""); len(live) != len(all) {
			f.same(live, recent)
		}
		for _, writer := range []*Log{f.open(), l} {
			more, _ := f.commits(writer, 1)
			recent = append(recent, more...)
		}
		f.archive(l, cut)
		f.same(f.calls(""), recent)
		f.same(f.calls(f.to()), slices.Concat(old, recent))
		if bytes.Contains(f.contents(), []byte(old[4])) {
			t.Errorf("after %d steps, an archived record stays in the folder", steps)
		}
		if err == nil {
			if steps < 12 {
				t.Errorf("there were only %d steps", steps)
			}
			return
		}
	}
}

func TestTheLimitOfAStart(t *testing.T) {
	f := newFixture(t)
	l := f.open()
	_, cut := f.commits(l, 1)
	f.archive(l, cut)
	size := int64(len(f.load(filepath.Join(f.dir, startFile))))
	_, err := loadStart(f.dir, size)
	f.ok(err)
	_, err = loadStart(f.dir, size-1)
	wantError(t, err, "over the limit")
}

func TestALogOfMoreSegmentsThanArePinned(t *testing.T) {
	f := newFixture(t)
	f.rollAt = 1
	l := f.open()
	ids, cut := f.commits(l, maxPinned+1)
	var read []string
	var last error
	for r, err := range Read(t.Context(), f.dir, Filter{}) {
		if len(read) == 0 {
			f.archive(l, cut)
		}
		if last = err; err == nil {
			read = append(read, r.ID)
		}
	}
	f.same(read, ids[:maxPinned])
	if !errors.Is(last, errMoved) {
		t.Errorf("the reader that was overtaken got %v", last)
	}
}

// FuzzArchived changes the start and the archive's file. Only their true content may verify.
func FuzzArchived(z *testing.F) {
	f := newFixture(z)
	l := f.open()
	f.ok(l.AppendLink(Link{ID: "a", JWS: "j"}))
	ids, cut := f.commits(l, 2)
	f.archive(l, cut)
	f.ok(l.Close())
	startPath, packed, key := filepath.Join(f.dir, startFile), packedPath(f.to(), 0), f.key()
	signed, compressed := f.load(startPath), f.load(packed)
	z.Add(uint16(0), []byte{}, false)
	z.Add(uint16(300), []byte(`"size":9`), false)
	z.Add(uint16(26), []byte("2"), true)
	z.Fuzz(func(t *testing.T, at uint16, patch []byte, inArchive bool) {
		f := &fixture{TB: t, root: f.root, dir: f.dir, keyDir: f.keyDir}
		path, original := startPath, signed
		if inArchive {
			path, original = packed, compressed
		}
		i := int(at) % len(original)
		changed := slices.Concat(original[:i], patch, original[min(i+len(patch), len(original)):])
		f.store(path, changed)
		defer f.store(path, original)
		for range Read(t.Context(), f.dir, Filter{Archive: f.to()}) {
			continue
		}
		if _, err := Verify(t.Context(), f.dir, VerifyConfig{Key: key, Archive: f.to()}); err == nil {
			f.same(f.calls(f.to()), ids)
			if !inArchive && !bytes.Equal(changed, original) {
				t.Fatalf("verified with the start %q", changed)
			}
		}
	})
}
