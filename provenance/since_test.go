package provenance

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofrs/flock"
)

func TestAFlippedBitSparesLaterRecords(t *testing.T) {
	f := newFixture(t)
	l := f.open()
	_, since := f.commits(l, 3)
	later, _ := f.commits(l, 2)
	f.ok(l.Close())
	path := f.segments()[0]
	whole := f.load(path)
	for i := 0; i <= bytes.IndexByte(whole, '\n'); i += stride {
		changed := bytes.Clone(whole)
		changed[i] ^= 2 // which also makes a later version, and a later year
		f.store(path, changed)
		if found := f.damage(""); found.Index != 0 {
			t.Fatalf("byte %d: %v", i, found)
		}
		var read []string
		for r := range Read(t.Context(), f.dir, Filter{}) {
			read = append(read, r.ID)
		}
		if !slices.Contains(read, later[0]) || !slices.Contains(read, later[1]) {
			t.Fatalf("byte %d: read only %q", i, read)
		}
		report, err := Verify(t.Context(), f.dir, VerifyConfig{Key: f.key(), Since: since})
		if err != nil || report.From != 3 || report.Size != 5 {
			t.Fatalf("byte %d: %+v, %v", i, report, err)
		}
	}
	// Damage after that time still fails, even if it makes a record seem old.
	stamp := []byte(later[0] + `","time":"2`)
	f.store(path, bytes.Replace(whole, stamp, append(stamp[:len(stamp)-1:len(stamp)-1], '1'), 1))
	_, err := Verify(t.Context(), f.dir, VerifyConfig{Key: f.key(), Since: since})
	if found, ok := errors.AsType[*DamageError](err); !ok || found.Index != 3 {
		t.Errorf("got %v", err)
	}
}

func TestSinceReadsOnlyRecentSegments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.rollAt = 1
		l := f.open()
		f.commits(l, 1)
		f.ok(l.AppendLink(Link{ID: "a", JWS: "j"}))
		f.commits(l, 1)
		began := f.read(Filter{})[1].Time
		time.Sleep(time.Hour)
		f.ok(l.AppendLink(Link{ID: "a", JWS: "j"}))
		recent, _ := f.commits(l, 1)
		f.ok(l.Close())
		// Reading the first segment is now an error.
		f.ok(errors.Join(os.Remove(f.segments()[0]), os.Mkdir(segmentPath(f.dir, 0), 0o700)))

		f.same([]string{f.read(Filter{Since: began.Add(clockStep + 1)})[1].ID}, recent)
		for _, err := range Read(t.Context(), f.dir, Filter{Since: began.Add(clockStep)}) {
			wantError(t, err, "not a regular file")
		}
		for r, err := range RecentLinks(t.Context(), f.dir) {
			if err != nil || r.Index != 3 {
				t.Errorf("the latest link is record %d, %v", r.Index, err)
			}
			break
		}
	})
}

func TestAHeldLockIsReported(t *testing.T) {
	f := newFixture(t)
	l := f.open()
	l.w.lock.patience = 50 * time.Millisecond
	held := flock.New(filepath.Join(f.dir, lockFile))
	f.ok(held.Lock())
	for range 3 {
		_, err := l.Commit(call("t"))
		wantError(t, err, "resume or end it")
	}
	f.ok(held.Unlock())
	<-l.w.lock.abandoned

	// A shorter wait is sat out.
	l.w.lock.patience = time.Minute
	f.ok(held.Lock())
	time.AfterFunc(20*time.Millisecond, func() { _ = held.Unlock() })
	ids, _ := f.commits(l, 1)
	f.same(f.calls(""), ids)
}
