package provenance

import (
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"golang.org/x/mod/sumdb/tlog"
)

// writeLater adds a line as a later version might, sealed or not, and returns it.
func (f *fixture) writeLater(members string, sealed bool) []byte {
	l := f.openManual()
	defer f.crash(l)
	w := l.w
	line := fmt.Appendf(nil, `{"v":12,"index":%d,"id":%q%s}`, w.edge.Size, NewID(), members)
	f.ok(w.writeLine(line))
	if w.add(tlog.RecordHash(line), int64(len(line))+1); sealed {
		f.ok(w.endCommit())
	}
	return line
}

func TestALaterVersionIsNeitherReadNorCalledDamage(t *testing.T) {
	asksToUpgrade := func(err error) {
		t.Helper()
		wantError(t, err, "version 12")
		wantError(t, err, "upgrade")
		if _, ok := errors.AsType[*DamageError](err); ok {
			t.Errorf("called damage: %v", err)
		}
	}
	for _, members := range []string{`,"tool":"t"`, `,"tool":[1]`} {
		for _, sealed := range []bool{true, false} {
			f := newFixture(t)
			line := f.writeLater(members, sealed)
			report := func(r Record) error { t.Errorf("handed out %+v", r); return nil }
			_, err := Verify(t.Context(), f.dir, VerifyConfig{Key: f.key(), Each: report})
			asksToUpgrade(err)
			var errs []error
			for _, err := range Read(t.Context(), f.dir, Filter{}) {
				errs = append(errs, err)
			}
			if asksToUpgrade(errors.Join(errs...)); len(errs) != 1 {
				t.Errorf("Read gave %v", errs)
			}
			if sealed {
				proof := fmt.Sprintf("%s\nextra %s\nindex 0\n\n%s", proofHeader, base64.StdEncoding.EncodeToString(line), f.open().w.signed)
				_, err = CheckProof([]byte(proof), f.key())
			} else {
				_, err = f.tryOpen()
			}
			asksToUpgrade(err)
		}
	}
}

func TestAnUnsignedLaterLineDoesNotHideDamage(t *testing.T) {
	f := newFixture(t)
	f.writeLater("", false)
	f.store(filepath.Join(f.dir, headFile), []byte("junk"))
	_, err := Verify(t.Context(), f.dir, VerifyConfig{Key: f.key()})
	if _, ok := errors.AsType[*DamageError](err); !ok {
		t.Errorf("got %v", err)
	}
}
