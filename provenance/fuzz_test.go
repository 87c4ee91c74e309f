package provenance_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/writlet/writlet/internal/redact"
	"github.com/writlet/writlet/provenance"
)

// A notary signs any text as a log does, with none of the package's code, so
// that a fuzzer gets past the signatures.
type notary struct {
	signer note.Signer
	key    string
}

func newNotary(t testing.TB) notary {
	secret, key, err := note.GenerateKey(bytes.NewReader(make([]byte, 32)), "example.com/log")
	noError(t, err)
	signer, err := note.NewSigner(secret)
	noError(t, err)
	return notary{signer, key}
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (n notary) sign(text string) string {
	signed, _ := note.Sign(&note.Note{Text: text}, n.signer) // what cannot be signed is empty
	return string(signed)
}

func rootOf(leaves []tlog.Hash) tlog.Hash {
	if len(leaves) == 1 {
		return leaves[0]
	}
	half := 1
	for half*2 < len(leaves) {
		half *= 2
	}
	return tlog.NodeHash(rootOf(leaves[:half]), rootOf(leaves[half:]))
}

// segment returns the lines of text, with a checkpoint in place of each empty one.
func (n notary) segment(text string) (out []byte) {
	var leaves []tlog.Hash
	var hints []byte
	for line := range strings.Lines(text) {
		if line != "\n" {
			leaf := tlog.RecordHash([]byte(strings.TrimSuffix(line, "\n")))
			out, leaves, hints = append(out, line...), append(leaves, leaf), append(hints, leaf[:6]...)
		} else if len(hints) > 0 {
			var edge []tlog.Hash
			for size, rest := 1<<30, leaves; size > 0; size /= 2 {
				if len(rest) >= size {
					edge, rest = append(edge, rootOf(rest[:size])), rest[size:]
				}
			}
			seal, _ := json.Marshal(struct {
				Checkpoint string      `json:"checkpoint"`
				From       int         `json:"from"`
				Edge       []tlog.Hash `json:"edge"`
				Hints      []byte      `json:"hints"`
			}{n.sign(fmt.Sprintf("%s\n%d\n%s\n", n.signer.Name(), len(leaves), rootOf(leaves))), len(leaves) - len(hints)/6, edge, hints})
			out, hints = append(append(out, seal...), '\n'), nil
		}
	}
	return out
}

const linesToSign = `{"v":1,"index":0,"id":"a","kind":"link","more":1,"link":{"id":"l"}}
{"v":1,"index":1,"id":"b","kind":"more","cause":"a","link":{"jws":"x.y.z"}}

{"v":1,"index":2,"id":"c","writer":"w","kind":"intent","tool":{"base64":"/w=="},"args":{"x":1},"effects":[{"name":"fs.write","target":"/w"}]}
{"v":1,"index":3,"id#torn
{"v":1,"index":4,"id":"d","kind":"recovered","recovery":{"from":2,"torn":1}}

{"v":1,"index":5,"id":"e","kind":"result","cause":"c","outcome":{"exit":0}}
`

// FuzzSignedLog signs any lines. If they verify, then reading gives the same
// records, the last sealed one can be proved, and a changed byte is noticed.
func FuzzSignedLog(f *testing.F) {
	n, dir := newNotary(f), f.TempDir()
	f.Add(linesToSign, uint16(20))
	f.Add(linesToSign+"\n", uint16(300))
	store := func(t *testing.T, data []byte) {
		noError(t, os.WriteFile(filepath.Join(dir, "0000000000000000.jsonl"), data, 0o600))
	}
	f.Fuzz(func(t *testing.T, text string, at uint16) {
		segment := n.segment(text)
		store(t, segment)
		var verified, read []provenance.Record
		report, err := provenance.Verify(t.Context(), dir, provenance.VerifyConfig{Key: n.key, Each: func(r provenance.Record) error {
			verified = append(verified, r)
			return nil
		}})
		if err != nil {
			if _, damaged := errors.AsType[*provenance.DamageError](err); text == linesToSign || !damaged && !strings.Contains(err.Error(), "version") {
				t.Fatal(err)
			}
			return
		}
		for r, err := range provenance.Read(t.Context(), dir, provenance.Filter{}) {
			if err == nil && r.State == provenance.Sealed {
				read = append(read, r)
			}
		}
		var last provenance.Record
		for _, r := range verified {
			if r.State != provenance.Sealed {
				continue
			}
			if last = r; r.Index >= report.Size || !containsRecord(read, r) {
				t.Fatalf("record %d is called sealed, but is not signed or not read", r.Index)
			}
		}
		if proof, err := provenance.Prove(t.Context(), dir, n.key, last.ID); err == nil {
			if proved, err := provenance.CheckProof(proof, n.key); err != nil || proved.ID != last.ID {
				t.Fatalf("the proof gives %q, %v", proved.ID, err)
			}
		}
		if signed := bytes.LastIndex(segment, []byte(`,"hints":"`)); report.Size > 0 && report.Unsealed == 0 {
			segment[int(at)%signed] ^= 1
			store(t, segment)
			if _, err := provenance.Verify(t.Context(), dir, provenance.VerifyConfig{Key: n.key, Checkpoint: report.Checkpoint}); err == nil {
				t.Fatalf("it still verifies with byte %d changed", int(at)%signed)
			}
		}
	})
}

func containsRecord(records []provenance.Record, want provenance.Record) bool {
	for _, r := range records {
		if r.Index == want.Index && r.ID == want.ID && r.Tool == want.Tool && len(r.Effects) == len(want.Effects) {
			return true
		}
	}
	return false
}

// FuzzSignedInclusion signs any text as a proof's checkpoint. What is proved must
// be a leaf of the one tree whose root the fuzzer has, at its own place.
func FuzzSignedInclusion(f *testing.F) {
	n, dir := newNotary(f), f.TempDir()
	noError(f, os.WriteFile(filepath.Join(dir, "0000000000000000.jsonl"), n.segment(linesToSign+"\n"), 0o600))
	places := map[string]int64{"a": 0, "b": 1, "c": 2, "d": 4, "e": 5}
	for _, id := range []string{"a", "e"} {
		proof, err := provenance.Prove(f.Context(), dir, n.key, id)
		noError(f, err)
		parts := strings.Split(string(proof), "\n\n")
		f.Add(parts[0], parts[1]+"\n")
	}
	f.Fuzz(func(t *testing.T, body, checkpoint string) {
		r, err := provenance.CheckProof([]byte(body+"\n\n"+n.sign(checkpoint)), n.key)
		if err != nil {
			return
		}
		if index, ok := places[r.ID]; !ok || index != r.Index || !strings.HasPrefix(checkpoint, n.signer.Name()+"\n") {
			t.Fatalf("proved %+v", r)
		}
	})
}

// FuzzRecord logs any text. The line must be one of printable JSON that reads
// back the same, and must not hold an argument that is sensitive.
func FuzzRecord(f *testing.F) {
	f.Add("tool", "a\n\x1b[2J\u202e", `{"a": "\u2028", "Password": "the-sensitive-value"}`, uint8(0))
	f.Add("\xff", `"}`, `{"password":"the-sensitive-value"`, uint8(200))
	log, err := provenance.Open(f.TempDir(), provenance.Config{KeyDir: f.TempDir()})
	noError(f, err)
	f.Cleanup(func() { noError(f, log.Close()) })
	var written provenance.Record
	log.Observe(func(r provenance.Record) { written = r })
	f.Fuzz(func(t *testing.T, tool, text, args string, copies uint8) {
		if len(tool) > 256 || len(text) > 256 {
			return // longer ones are cut
		}
		r := provenance.Record{Kind: provenance.KindCall, Tool: tool, Reason: text, Args: []byte(args), Sensitive: []string{"password"}}
		for range 1 + copies%4 {
			r.Effects = append(r.Effects, provenance.Effect{Name: tool, Target: text})
		}
		_, err := log.Append(r)
		noError(t, err)
		line, err := written.MarshalJSON()
		noError(t, err)
		if !json.Valid(line) || !utf8.Valid(line) || bytes.ContainsFunc(line, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }) {
			t.Fatalf("wrote %q", line)
		}
		var got provenance.Record
		noError(t, got.UnmarshalJSON(line))
		if got.Tool != tool || got.Reason != redact.Text(text) || len(got.Effects) != len(r.Effects) || got.Effects[0] != r.Effects[0] {
			t.Fatalf("%s reads back as %+v", line, got)
		}
		var kept struct{ Password json.RawMessage }
		if _ = json.Unmarshal(got.Args, &kept); kept.Password != nil {
			t.Fatalf("wrote %s", line)
		}
	})
}
