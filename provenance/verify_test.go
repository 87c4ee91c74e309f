package provenance

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A spot is a line of a sound log, and the record that should be named for it.
type spot struct {
	Location
	path   string
	offset int
	text   []byte
	seal   bool
}

// sample writes commits of 2, 1 and 3 records in two segments.
func sample(t *testing.T) (f *fixture, spots []spot) {
	f = newFixture(t)
	f.rollAt = 1100
	l := f.openManual()
	var ids []string
	for _, write := range []func(Record) (string, error){l.Append, l.Commit, l.Commit, l.Append, l.Append, l.Commit} {
		ids = append(ids, f.id(write(call("t"))))
	}
	f.ok(l.Close())
	index := int64(-1)
	for _, path := range f.segments() {
		offset := 0
		for n, text := range slices.Collect(bytes.Lines(f.load(path))) {
			seal := bytes.HasPrefix(text, []byte(sealPrefix))
			if !seal {
				index++
			}
			spots = append(spots, spot{Location{index, ids[index], filepath.Base(path), n + 1}, path, offset, text, seal})
			offset += len(text)
		}
	}
	if report := f.verify(); report.Size != 6 || report.Checkpoints != 3 || len(f.segments()) != 2 {
		t.Fatalf("%+v in %d segments", report, len(f.segments()))
	}
	return f, spots
}

func TestEveryChangedByteIsLocated(t *testing.T) {
	f, spots := sample(t)
	f.ok(os.Remove(filepath.Join(f.dir, headFile))) // the segments must suffice
	for _, s := range spots {
		file, err := os.OpenFile(s.path, os.O_WRONLY, 0)
		f.ok(err)
		set := func(i int, b byte) {
			_, err := file.WriteAt([]byte{b}, int64(s.offset+i))
			f.ok(err)
		}
		for i := 0; i < len(s.text); i += stride {
			was := s.text[i]
			for _, b := range []byte{was ^ 1, "\n \x00\xffA\"9"[i%7]} {
				if b == was {
					continue
				}
				set(i, b)
				got := f.damage("").Location
				if i < idEnd && !s.seal {
					got.ID = s.ID // the change may have hit the id itself
				}
				if got != s.Location {
					t.Fatalf("byte %d of %v set to %q: %v", i, s.Location, b, f.damage(""))
				}
			}
			set(i, was)
		}
		f.ok(file.Close())
	}
	f.verify()
}

// The last line has no line after it to give a change away, and base64 has
// bits that decoders ignore.
func TestEveryValueOfTheSubtleBytesIsCaught(t *testing.T) {
	f, spots := sample(t)
	s := spots[len(spots)-1]
	data := f.load(s.path)
	for _, i := range []int{len(data) - 1, s.offset + bytes.Index(s.text, []byte(`=\n",`)) - 1} {
		for b := 0; b < 256; b += stride {
			if changed := slices.Clone(data); changed[i] != byte(b) {
				changed[i] = byte(b)
				f.store(s.path, changed)
				if got := f.damage(""); got.Location != s.Location {
					t.Fatalf("byte %d set to %q: %v", i, byte(b), got)
				}
			}
		}
	}
}

// edit rewrites the segment that holds s, and returns what Verify then finds.
func (f *fixture) edit(s spot, change func(lines [][]byte, i int) [][]byte) *DamageError {
	f.Helper()
	data := f.load(s.path)
	defer f.store(s.path, data)
	f.store(s.path, bytes.Join(change(slices.Collect(bytes.Lines(data)), s.Line-1), nil))
	return f.damage("")
}

func TestDeletedLinesAreLocated(t *testing.T) {
	f, spots := sample(t)
	for _, s := range spots {
		got := f.edit(s, func(lines [][]byte, i int) [][]byte { return slices.Delete(lines, i, i+1) })
		want := s.Location
		if s.seal {
			want.Line-- // the record that it sealed
		} else {
			got.ID = s.ID // it is gone
		}
		if got.Location != want || s.seal && !strings.Contains(got.Problem, "checkpoint") {
			t.Errorf("deleted %v: %v", s.Location, got)
		}
	}
}

func TestSwappedLinesAreLocated(t *testing.T) {
	f, spots := sample(t)
	for n, s := range spots {
		for _, other := range spots[n+1:] {
			if other.path != s.path {
				continue
			}
			got := f.edit(s, func(lines [][]byte, i int) [][]byte {
				lines[i], lines[other.Line-1] = other.text, s.text
				return lines
			})
			// Where a checkpoint moved, the record on either side may be named.
			if got.File != s.File || got.Line != s.Line && (!s.seal || got.Line < s.Line-1 || got.Line > other.Line) {
				t.Errorf("swapped %v and %v: %v", s.Location, other.Location, got)
			}
		}
	}
}

func TestInsertedLinesAreLocated(t *testing.T) {
	f, spots := sample(t)
	texts := [][]byte{[]byte("\n"), []byte("{}\n"), []byte("x" + tornMark + "\n"), append(bytes.Repeat([]byte("x"), 200000), '\n')}
	for _, s := range spots {
		texts = append(texts, s.text, bytes.Replace(s.text, []byte(`"t"`), []byte(`"u"`), 1))
	}
	for _, s := range spots {
		for _, text := range texts {
			got := f.edit(s, func(lines [][]byte, i int) [][]byte { return slices.Insert(lines, i, text) })
			want := s.Line
			if bytes.Equal(text, s.text) {
				want++ // the second of two copies is the odd one
			}
			if got.File != s.File || got.Line != want {
				t.Errorf("inserted %.30q before %v: %v", text, s.Location, got)
			}
		}
	}
}

func TestDeletedAndStraySegmentsAreLocated(t *testing.T) {
	f := newFixture(t)
	f.rollAt = 1
	l := f.open()
	for range 4 {
		f.id(l.Commit(call("t")))
	}
	f.ok(l.Close())
	for i, path := range f.segments()[:4] {
		data := f.load(path)
		f.ok(os.Remove(path))
		if got := f.damage(""); got.Index != int64(i) || !strings.Contains(got.Problem, "missing") {
			t.Errorf("deleted %s: %v", path, got)
		}
		f.store(path, data)
	}
	f.store(filepath.Join(f.dir, "extra.jsonl"), f.load(f.segments()[0]))
	wantError(t, f.damage(""), "extra.jsonl")
}

func TestTruncationShowsAgainstAKeptCheckpoint(t *testing.T) {
	f, _ := sample(t)
	kept := f.id(LatestCheckpoint(f.dir, f.key()))
	f.ok(os.Remove(f.segments()[1]))
	f.ok(os.Remove(filepath.Join(f.dir, headFile)))
	earlier := f.verify().Checkpoint // nothing else can tell
	if got := f.damage(kept); got.Index != 3 || !strings.Contains(got.Problem, "cut short") {
		t.Error(got)
	}

	// The holder of the key writes another history, and a longer one.
	l := f.open()
	for range 5 {
		f.id(l.Commit(call("other")))
	}
	if got := f.damage(kept); got.Index != 5 || !strings.Contains(got.Problem, "rewritten") {
		t.Error(got)
	}
	_, err := Verify(t.Context(), f.dir, VerifyConfig{Key: f.key(), Checkpoint: earlier})
	f.ok(err)
	_, err = Verify(t.Context(), f.dir, VerifyConfig{Key: f.key(), Checkpoint: strings.Replace(kept, "\n6\n", "\n3\n", 1)})
	wantError(t, err, "cannot use the kept checkpoint")
}

func TestWritingAgainDoesNotHideDamage(t *testing.T) {
	for name, change := range map[string]func([]byte) []byte{
		"record changed":     func(b []byte) []byte { return bytes.Replace(b, []byte(`"t"`), []byte(`"u"`), 1) },
		"checkpoint changed": func(b []byte) []byte { return bytes.Replace(b, []byte(`\n6\n`), []byte(`\n7\n`), 1) },
		"commit deleted":     func([]byte) []byte { return nil },
		"record changed and checkpoint deleted": func(b []byte) []byte {
			records, _, _ := bytes.Cut(b, []byte(sealPrefix))
			return bytes.Replace(records, []byte(`"t"`), []byte(`"u"`), 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, _ := sample(t)
			f.store(f.segments()[1], change(f.load(f.segments()[1])))
			f.id(f.open().Commit(call("later")))
			if got := f.damage(""); got.Index < 3 {
				t.Error(got)
			}
		})
	}
}

func TestVerifyTrustsOnlyTheKeyGiven(t *testing.T) {
	f, _ := sample(t)
	other, _ := sample(t)
	key := f.key()
	f.ok(os.RemoveAll(f.keyDir))
	_, err := Verify(t.Context(), f.dir, VerifyConfig{Key: key})
	f.ok(err)
	if _, err := Verify(t.Context(), f.dir, VerifyConfig{}); !errors.Is(err, ErrNoKey) {
		t.Errorf("with no key: %v", err)
	}
	_, err = Verify(t.Context(), f.dir, VerifyConfig{Key: other.key()})
	wantError(t, err, "not signed by the key")
	_, err = Verify(t.Context(), f.dir, VerifyConfig{Key: "nonsense"})
	wantError(t, err, "not of the form")
	if _, err := Verify(t.Context(), f.dir+"-absent", VerifyConfig{Key: key}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("with no log: %v", err)
	}
}

func TestVerifyPassesOnOnlyWhatItChecked(t *testing.T) {
	f, spots := sample(t)
	var seen, done, total int64
	cfg := VerifyConfig{Key: f.key(), Each: func(Record) error { seen++; return nil }, Progress: func(d, t int64) { done, total = d, t }}
	_, err := Verify(t.Context(), f.dir, cfg)
	if size := int64(len(f.contents())); err != nil || seen != 6 || done != size || total != size {
		t.Errorf("saw %d records, %d of %d bytes: %v", seen, done, total, err)
	}
	last := spots[len(spots)-1].path
	f.store(last, bytes.Replace(f.load(last), []byte(`"t"`), []byte(`"u"`), 1))
	seen = 0
	if _, err := Verify(t.Context(), f.dir, cfg); err == nil || seen != 3 {
		t.Errorf("saw %d records: %v", seen, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Verify(ctx, f.dir, cfg); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

// The log in testdata pins format 1, which must verify for ever.
func TestStoredLogStillVerifies(t *testing.T) {
	f := fixtureAt(t, "testdata")
	f.keyDir = f.root
	if report := f.verify(); report.Size != 7 || report.Recovered != 1 || report.Torn != 1 || report.Unsealed != 0 {
		t.Errorf("%+v", report)
	}
	for _, r := range f.read(Filter{}) {
		r.State = ""
		if data, err := r.MarshalJSON(); err != nil || !bytes.Equal(data, f.leaves()[r.Index]) {
			t.Errorf("record %d is now written as %s: %v", r.Index, data, err)
		}
	}
}

func TestChangedHeadIsDamage(t *testing.T) {
	f, _ := sample(t)
	path := filepath.Join(f.dir, headFile)
	head := f.load(path)
	changed := [][]byte{head[:len(head)-1], append(slices.Clone(head), '\n')}
	for i := 0; i < len(head); i += stride {
		data := slices.Clone(head)
		data[i] ^= 1
		changed = append(changed, data)
	}
	for _, data := range changed {
		f.store(path, data)
		if got := f.damage(""); got.File != headFile {
			t.Fatalf("%q: %v", data, got)
		}
	}
	for _, sound := range [][]byte{head, nil, make([]byte, headSize)} {
		f.store(path, sound)
		f.verify()
	}
}

func TestFolderWithNoSegmentDoesNotVerify(t *testing.T) {
	f := newFixture(t)
	f.ok(f.open().Close())
	f.verify()
	_, err := Verify(t.Context(), filepath.Dir(f.dir), VerifyConfig{Key: f.key()})
	wantError(t, err, "there is no log")
}
