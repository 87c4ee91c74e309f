package provenance

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"
)

func TestFilters(t *testing.T) {
	f := newFixture(t)
	l := f.open()
	for _, link := range []Link{{ID: "root"}, {ID: "kid", Parent: "root"}, {ID: "grandkid", Parent: "kid"}, {ID: "other", Parent: "root"}} {
		link.JWS = "j"
		f.ok(l.AppendLink(link))
	}
	edit, run := NewID(), NewID()
	for _, r := range []Record{
		{Reason: "read", Kind: KindCall, Token: "root", Tool: "read_file", Decision: Allowed, Effects: []Effect{{Name: "fs.read", Target: "/w/src2/a"}}},
		{Reason: "edit", Kind: KindIntent, ID: edit, Token: "kid", Tool: "edit", Decision: Allowed, Effects: []Effect{{Name: "fs.write", Target: "/w/src/a"}}},
		{Reason: "run", Kind: KindIntent, ID: run, Token: "grandkid", Tool: "bash", Decision: Allowed, Effects: []Effect{{Name: "exec", Target: "/bin/sh"}}},
		{Reason: "fetch", Kind: KindCall, Token: "other", Decision: Denied, Effects: []Effect{{Name: "net", Target: "https://Example.com:8443/w/src"}}},
		{Reason: "dial", Kind: KindCall, Effects: []Effect{{Name: "net", Host: "example.org", Address: "[::1]:80"}}},
		{Reason: "edited", Kind: KindResult, Cause: edit},
		{Reason: "ran", Kind: KindResult, Cause: run, Outcome: &Outcome{Changed: []string{"/w/src/b"}}},
		{Reason: "rmdir", Kind: KindIntent, Effects: []Effect{{Name: "fs.delete", Target: "/w/old", Dir: true}, {Name: "fs.read", Target: "/w", Dir: true}}},
	} {
		time.Sleep(time.Millisecond) // so that no two share a time
		f.id(l.Append(r))
	}
	all := f.read(Filter{})
	for _, c := range []struct {
		Filter
		want string
	}{
		{Filter{}, "root kid grandkid other read edit run fetch dial edited ran rmdir"},
		{Filter{Token: "kid"}, "kid grandkid edit run edited ran"},
		{Filter{Token: "kid", Tool: "bash"}, "run ran"},
		{Filter{Decision: Denied}, "fetch"},
		{Filter{Path: "/w/src/"}, "edit edited run ran"},
		{Filter{Path: "/w/src/b"}, "run ran"},
		{Filter{Path: "/w/old/file"}, "rmdir"},
		{Filter{Path: "/"}, "read edit run edited ran rmdir"},
		{Filter{Host: "example.com"}, "fetch"},
		{Filter{Host: "example.com:443"}, ""},
		{Filter{Host: "example.org"}, "dial"},
		{Filter{Host: "::1"}, "dial"},
		{Filter{Since: all[5].Time, Until: all[7].Time}, "edit run"},
		{Filter{Since: all[6].Time, Token: "kid"}, "run edited ran"},
	} {
		var got []string
		for _, r := range f.read(c.Filter) {
			got = append(got, r.Reason+r.link().ID)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %v, want %s", c.Filter, got, c.want)
		}
	}
}

func TestReadReportsADamagedLineAndGoesOn(t *testing.T) {
	f, spots := sample(t)
	f.store(spots[1].path, bytes.Replace(f.load(spots[1].path), []byte(`"index":1,`), []byte(`"index":1;`), 1))
	var records int
	var found []Location
	for _, err := range Read(t.Context(), f.dir, Filter{}) {
		if d, ok := errors.AsType[*DamageError](err); ok {
			found = append(found, d.Location)
		} else {
			f.ok(err)
			records++
		}
	}
	if records != 5 || len(found) != 1 || found[0] != spots[1].Location {
		t.Errorf("%d records, damage at %v", records, found)
	}
	for stop := range 6 { // going on after a break, at a record or an error, would panic
		n := 0
		for _, err := range Read(t.Context(), f.dir, Filter{}) {
			if n++; n > stop {
				break
			}
			if err != nil && n != 2 {
				t.Errorf("item %d: %v", n, err)
			}
		}
	}
}

func TestFollow(t *testing.T) {
	f := newFixture(t)
	f.rollAt = 1
	d := f.disk()
	l := f.openManual()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	next, stop := iter.Pull2(Follow(ctx, f.dir, Filter{Tool: "wanted"}))
	defer stop()
	expect := func(id string) {
		t.Helper()
		if r, err, _ := next(); err != nil || r.ID != id {
			t.Fatalf("got %+v, %v", r, err)
		}
	}
	expect(f.id(l.Commit(call("wanted"))))
	f.id(l.Commit(call("other")))
	id := f.id(l.Append(call("wanted")))
	d.set(func() { d.room = 30 })
	_, err := l.Append(call("wanted"))
	wantError(t, err, "write to the log")
	expect(id) // it has now met half a line
	d.set(func() { d.room = 1 << 20 })
	expect(f.id(l.Append(call("wanted"))))
	cancel()
	if _, err, _ := next(); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestSlog(t *testing.T) {
	f := newFixture(t)
	l := f.open()
	var out strings.Builder
	stop := l.Observe(Slog(slog.New(slog.NewTextHandler(&out, nil))))
	id := f.id(l.Append(Record{
		Kind: KindCall, Tool: "login", Decision: Denied, Reason: "no\n\x1b[2J", Args: []byte(`{"password":"hunter2"}`), Sensitive: []string{"password"},
		Effects: []Effect{{Name: "fs.read", Target: "/a\nb"}}, Outcome: &Outcome{Exit: new(3)},
	}))
	stop()
	f.id(l.Append(call("unseen")))
	want := `level=WARN msg="writlet call" id=` + id + ` index=0 tool=login args={} decision=denied reason="no\n\x1b[2J" effects="[fs.read /a\nb]" duration=0s exit=3` + "\n"
	if _, got, _ := strings.Cut(out.String(), " "); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

// FuzzRead gives any bytes, as a segment, to everything that reads one.
func FuzzRead(f *testing.F) {
	stored := fixtureAt(f, "testdata")
	stored.keyDir = stored.root
	key, sound := stored.key(), stored.contents()
	f.Add(sound)
	f.Add(sound[:len(sound)/2])
	f.Add([]byte(`{"v":1,"id":"a","kind":"link","more":1,"link":{}}` + "\n" + `{"v":1,"id":"b","kind":"more","cause":"a"}` + "\n"))
	f.Add([]byte(`{"checkpoint":"","from":-1,"hints":"AA=="}` + "\n" + `{"v":1,"id":"a","kind":"recovered"}` + "\n"))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(segmentPath(dir, 0), data, 0o600); err != nil {
			t.Fatal(err)
		}
		for r, err := range Read(t.Context(), dir, Filter{}) {
			if err != nil {
				continue
			}
			text, err := r.MarshalJSON()
			if err != nil || new(Record).UnmarshalJSON(text) != nil || bytes.ContainsRune(text, '\n') {
				t.Fatalf("cannot write back %+v: %v", r, err)
			}
		}
		for r, err := range Read(t.Context(), dir, Filter{Path: "/w", Host: "example.com", Token: "root"}) {
			if err == nil && r.ID == "" {
				t.Fatalf("read %+v", r)
			}
		}
		report, err := Verify(t.Context(), dir, VerifyConfig{Key: key})
		if _, damaged := errors.AsType[*DamageError](err); err != nil && !damaged && !strings.Contains(err.Error(), "upgrade") {
			t.Fatal(err)
		}
		if err == nil && !bytes.HasPrefix(data, throughCheckpoint(sound, report.Checkpoints)) {
			t.Fatalf("verified bytes that were never signed: %+v", report)
		}
		_, _ = LatestCheckpoint(dir, key)
		if r, err := CheckProof(data, key); err == nil && !bytes.Contains(sound, []byte(r.ID)) {
			t.Fatalf("proved %+v", r)
		}
	})
}

func throughCheckpoint(log []byte, n int64) []byte {
	end := 0
	for l := range bytes.Lines(log) {
		if n == 0 {
			break
		}
		if end += len(l); parseSeal(l) != nil {
			n--
		}
	}
	return log[:end]
}
