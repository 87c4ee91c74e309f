package audit

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
)

// seedFromStoredLog gives f each three records in a row of a real log, and returns its links and issuers.
func seedFromStoredLog(f *testing.F) (*chains, Config) {
	dir, known := filepath.Join(testenv.Root(), "internal/compat/testdata/v1"), newChains()
	f.Cleanup(known.close)
	var lines []string
	err := each(provenance.Read(f.Context(), filepath.Join(dir, "state/log"), provenance.Filter{}),
		func(r *provenance.Record) error {
			if r.Link != nil {
				known.add(r.Link)
				return nil
			}
			line, err := r.MarshalJSON()
			lines = append(lines, string(line))
			f.Add(strings.Join(lines[max(0, len(lines)-3):], "\n"))
			return err
		})
	trust, _ := os.ReadFile(filepath.Join(dir, "trust.json"))
	anchors, anchorsErr := delegation.ParseAnchors(trust)
	if err != nil || anchorsErr != nil {
		f.Fatal(err, anchorsErr)
	}
	return known, Config{Anchors: anchors}
}

func recordsIn(text string) (records []provenance.Record) {
	for line := range strings.Lines(text) {
		var r provenance.Record
		if r.UnmarshalJSON([]byte(line)) == nil {
			records = append(records, r)
		}
	}
	return records
}

// FuzzReplay takes any records as signed. A call that counts as verified must be
// within its token, and no record may act on a terminal that shows it.
func FuzzReplay(f *testing.F) {
	known, config := seedFromStoredLog(f)
	f.Fuzz(func(t *testing.T, text string) {
		p, err := newReplayer(t.Context(), config, known)
		if err != nil {
			t.Fatal(err)
		}
		records := recordsIn(text)
		for _, r := range records {
			before := p.Verified
			if p.follow(&r, true); p.Verified > before {
				checkWithinToken(t, r, known.get(r.Token).links)
			}
			if p.Verified < 0 || p.Partial < 0 {
				t.Fatalf("counted %+v", p.Replay)
			}
		}
		var shown strings.Builder
		all := func(yield func(provenance.Record, error) bool) {
			_ = slices.ContainsFunc(records, func(r provenance.Record) bool { return !yield(r, nil) })
		}
		if err := errors.Join(WriteTree(&shown, all, Style{}), WriteLines(&shown, all, Style{})); err != nil {
			t.Fatal(err)
		}
		for _, failure := range p.Failures {
			shown.WriteString(failure.String())
		}
		if strings.ContainsFunc(shown.String(), func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Fatalf("showed %q", shown.String())
		}
	})
}

func checkWithinToken(t *testing.T, r provenance.Record, links []delegation.Link) {
	if len(links) == 0 {
		t.Fatal("verified a call with no token")
	}
	for _, l := range links {
		for _, e := range r.Effects {
			effect := capability.Effect{
				Kind: capability.Kind(capability.Reserved + e.Name), Target: e.Target, Dir: e.Dir, Method: e.Method,
				Host: e.Host,
			}
			if err := l.Scope.CheckEffect(effect); err != nil {
				t.Fatalf("verified what was not granted: %v", err)
			}
		}
		if _, isTool := l.Scope.Args(r.Tool); isTool && r.Args != nil && r.Kind != provenance.KindResult {
			if call, err := capability.ParseCall(r.Tool, r.Args); err != nil || l.Scope.Check(call) != nil {
				t.Fatalf("verified the arguments %s", r.Args)
			}
		}
		if r.Kind == provenance.KindIntent && r.Tool != "staged.apply" && r.Time.After(l.Expires) {
			t.Fatal("verified a call under an expired token")
		}
	}
}
