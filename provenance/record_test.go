package provenance

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"
	"pgregory.net/rapid"
)

var unstamped = cmp.Options{
	cmpopts.IgnoreFields(Record{}, "Version", "Index", "ID", "Time", "Salt", "Writer", "State"),
	cmpopts.EquateEmpty(),
}

// roundTrip returns r as it is read back, having checked every line's form.
func roundTrip(t *testing.T, r Record) (*fixture, Record) {
	t.Helper()
	f := newFixture(t)
	l := f.open()
	var seen Record
	l.Observe(func(r Record) { seen = r })
	f.id(l.Commit(r))
	f.verify()
	checkLines(t, f.contents())
	got := f.read(Filter{})
	if len(got) != 1 {
		t.Fatalf("read %d records", len(got))
	}
	if diff := cmp.Diff(seen, got[0], cmpopts.IgnoreFields(Record{}, "State", "Args"), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("the observer saw something else:\n%s", diff)
	}
	return f, got[0]
}

func checkLines(t testing.TB, data []byte) {
	t.Helper()
	for l := range bytes.Lines(data) {
		l = l[:len(l)-1]
		active := bytes.ContainsFunc(l, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) })
		if len(l) > maxRecordSize || !json.Valid(l) || !utf8.Valid(l) || active {
			t.Fatalf("bad line of %d bytes: %.200q", len(l), l)
		}
	}
}

func TestEveryFieldIsReadBack(t *testing.T) {
	want := Record{
		ID: NewID(), Kind: KindResult, Cause: NewID(), Token: "link", Tool: "bash", Args: []byte(`{"n":1e400,"s":"é"}`),
		Decision: Denied, Reason: "why", Proof: "a.b.c",
		Effects: []Effect{{"fs.write", "/w/caf\xe9", true, "made", "GET", "example.com", "127.0.0.1:1", 5, "d", "b", "a"}},
		Outcome: &Outcome{"failed", new(0), time.Second, 7, "sum", []string{"/w/a", "/w/\xff\xfe"}, true},
	}
	_, got := roundTrip(t, want)
	if diff := cmp.Diff(want, got, unstamped); diff != "" {
		t.Error(diff)
	}
	if got.ID != want.ID || uuid.MustParse(got.ID).Version() != 7 || got.Version != 1 || len(got.Salt) != 22 || got.Time.IsZero() {
		t.Errorf("badly stamped: %+v", got)
	}
	data, err := json.Marshal(got)
	var again Record
	if err != nil || json.Unmarshal(data, &again) != nil || !cmp.Equal(got, again) {
		t.Errorf("encoding/json lost something: %v\n%s", err, cmp.Diff(got, again))
	}
}

func TestAnyTextIsReadBackFromOneInertLine(t *testing.T) {
	text := rapid.OneOf(rapid.StringN(0, 60, 256), rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 256), func(b []byte) string { return string(b) }),
		rapid.SampledFrom([]string{"\n{\"checkpoint\":\"x\"}\n", "\x1b[2J\u009b\u202e\u2028\x7f\U000e0041", `{"base64":"QQ=="}`, tornMark}))
	rapid.Check(t, func(rt *rapid.T) {
		s := text.Draw(rt, "s")
		want := Record{
			Kind: KindCall, Cause: s, Token: s, Tool: s, Reason: s, Proof: s, Withheld: map[string]Withheld{strings.ToValidUTF8(s, "?"): {Digest: s}},
			Effects: []Effect{{Name: s, Target: s, Host: s}}, Outcome: &Outcome{Error: s, Changed: []string{s}},
		}
		data, err := want.MarshalJSON()
		var got Record
		if err != nil || got.UnmarshalJSON(data) != nil || !cmp.Equal(want, got, unstamped) {
			rt.Fatalf("%v: %s\n%s", err, data, cmp.Diff(want, got, unstamped))
		}
		checkLines(t, append(data, '\n'))
	})
}

func TestArgumentsKeepTheirMeaning(t *testing.T) {
	_, got := roundTrip(t, Record{Kind: KindCall, Args: []byte("{\n \"a\u202e\": [\"\u009b\\n\", 9007199254740993]\n}")})
	if want := `{"a\u202e":["\u009b\n",9007199254740993]}`; string(got.Args) != want {
		t.Errorf("got %s, want %s", got.Args, want)
	}
}

func TestMalformedArgumentsBecomeADigest(t *testing.T) {
	deep := strings.Repeat("[", 10000) + strings.Repeat("]", 10000)
	for _, args := range []string{`{"a":`, `{},"decision":"allowed"`, "{}\n{}", `{"a":1,"a":2}`, "\"\xff\"", `"\ud800"`, " ", deep} {
		_, got := roundTrip(t, Record{Kind: KindCall, Decision: Denied, Args: []byte(args)})
		want := Record{Kind: KindCall, Decision: Denied, WithheldArgs: &Withheld{Digest([]byte(args)), int64(len(args))}}
		if diff := cmp.Diff(want, got, unstamped); diff != "" {
			t.Errorf("%.20q: %s", args, diff)
		}
	}
}

func TestACredentialIsWithheldUnasked(t *testing.T) {
	const command = "deploy --password hunter2"
	long := strings.Repeat("x", 40_000)
	for given, want := range map[string]string{
		`{"command":"` + command + `","n":1.0}`: `{"command":"deploy --password [withheld]","n":1.0}`,
		// The two are too much for one line.
		`{"command":"` + command + " " + long + `","n":"` + long + `"}`: `{"n":"` + long + `"}`,
	} {
		args := []byte(given)
		f, got := roundTrip(t, Record{Kind: KindCall, Args: args, Reason: command, Outcome: &Outcome{Error: command}})
		if string(got.Args) != want || bytes.Contains(f.contents(), []byte("hunter2")) {
			t.Errorf("logged %.300s", f.contents())
		}
		if len(got.Withheld) != 1 || !strings.HasPrefix(got.Withheld["command"].Digest, "hmac-sha256:") {
			t.Errorf("withheld %v", got.Withheld)
		}
	}
}

func TestCallerWithholdsArguments(t *testing.T) {
	r := Record{Kind: KindIntent, Proof: "signed.hunter2", Args: []byte(`{"path":"a","content":"one\ntwo","PassWord":"hunter2"}`)}
	unnamed := Record{Kind: KindIntent, Args: []byte(`{"word":"hunter2"}`)}
	if f, _ := roundTrip(t, unnamed); !bytes.Contains(f.contents(), []byte("hunter2")) {
		t.Fatal("the value is absent even when not withheld")
	}
	r.Bulky, r.Sensitive = []string{"content", "password", "absent"}, []string{"password"}
	f, got := roundTrip(t, r)
	key, err := hex.DecodeString(strings.TrimSpace(string(f.load(filepath.Join(f.keyDir, hmacFile)))))
	f.ok(err)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("hunter2"))
	want := Record{Kind: KindIntent, Args: []byte(`{"path":"a"}`), WithheldProof: &Withheld{Digest([]byte(r.Proof)), 14}, Withheld: map[string]Withheld{
		"content":  {fmt.Sprintf("sha256:%x", sha256.Sum256([]byte("one\ntwo"))), 7},
		"PassWord": {Digest: fmt.Sprintf("hmac-sha256:%x", mac.Sum(nil))},
	}}
	if diff := cmp.Diff(want, got, unstamped); diff != "" || bytes.Contains(f.contents(), []byte("hunter2")) {
		t.Errorf("%s\n%s", diff, f.contents())
	}
	for _, args := range []string{`{"password":"hunter2"`, `["hunter2"]`} {
		r.Args = []byte(args)
		if f, got := roundTrip(t, r); !strings.HasPrefix(got.WithheldArgs.Digest, "hmac-") || bytes.Contains(f.contents(), []byte("hunter2")) {
			t.Errorf("leaked: %s", f.contents())
		}
	}
}

func TestLargeValuesBecomeDigests(t *testing.T) {
	big := strings.Repeat("x", 1<<20)
	_, got := roundTrip(t, Record{Kind: KindCall, Args: object(t, map[string]string{"big": big, "fits": big[:30000], "fake": Digest(nil)})})
	want := Record{
		Kind: KindCall, Args: object(t, map[string]string{"fits": big[:30000], "fake": Digest(nil)}),
		Withheld: map[string]Withheld{"big": {Digest([]byte(big)), 1 << 20}},
	}
	if !cmp.Equal(want, got, unstamped) {
		t.Errorf("withheld %v", got.Withheld)
	}

	_, got = roundTrip(t, Record{Kind: KindCall, Args: []byte(`{"a":1}`), Proof: big})
	if got.Proof != "" || got.WithheldProof.Size != 1<<20 || string(got.Args) != `{"a":1}` {
		t.Errorf("got %+v", got)
	}

	many := map[string]string{}
	for i := range 20000 {
		many[fmt.Sprint(i)] = "v"
	}
	if _, got = roundTrip(t, Record{Kind: KindCall, Args: object(t, many)}); got.WithheldArgs == nil || got.Args != nil {
		t.Error("too many arguments were not withheld whole")
	}
}

func TestTheWorstRecordFits(t *testing.T) {
	s := strings.Repeat("\x01", 100000)
	effect := Effect{s, s, true, s, s, s, s, -1 << 63, s, s, s}
	r := Record{
		Kind: KindResult, Cause: s, Token: s, Tool: s, Decision: Allowed, Reason: s, Proof: s, Args: object(t, map[string]string{s: s}),
		Effects: []Effect{effect, effect}, Outcome: &Outcome{s, new(-1), 1 << 62, 1 << 62, s, []string{s, s, s}, true},
	}
	_, got := roundTrip(t, r)
	cut := s[:maxText] + "... (100000 bytes, " + Digest([]byte(s)) + ")"
	if got.Reason != cut || got.Effects[1].Target != cut || got.Outcome.Changed[2] != cut {
		t.Errorf("text ends in %q", got.Reason[maxText:])
	}
	if r.Effects[0] != effect || r.Outcome.Error != s || r.Outcome.Changed[0] != s {
		t.Error("the caller's record was changed")
	}
}

func TestRecordsNearTheLimit(t *testing.T) {
	f := newFixture(t)
	l := f.open()
	for size := maxRecordSize - 330; size < maxRecordSize-180; size += stride {
		f.id(l.Append(Record{Kind: KindCall, Args: []byte(`{"a":"` + strings.Repeat("x", size) + `"}`)}))
	}
	f.ok(l.Close())
	checkLines(t, f.contents())
	if got := f.read(Filter{}); got[0].Withheld != nil || got[len(got)-1].Withheld == nil || f.verify().Size != int64(len(got)) {
		t.Error("the sizes tried do not straddle the limit")
	}
}

func TestLongListsLoseNothing(t *testing.T) {
	want := Record{Kind: KindResult, Args: []byte(`{"a":1}`), Outcome: &Outcome{Exit: new(1)}}
	for i := range 1000 {
		path := fmt.Sprintf("/work/%0700d.go", i)
		want.Effects = append(want.Effects, Effect{Name: "fs.write", Target: path})
		want.Outcome.Changed = append(want.Outcome.Changed, path)
	}
	f, got := roundTrip(t, want)
	if !cmp.Equal(want, got, unstamped) || f.verify().Checkpoints < 2 {
		t.Errorf("read %d effects and %d files", len(got.Effects), len(got.Outcome.Changed))
	}
}

func TestBadRecordsAreRefused(t *testing.T) {
	f := newFixture(t)
	l := f.open()
	for part, r := range map[string]Record{
		`kind ""`: {}, `"recovered"`: {Kind: KindRecovered}, `"link"`: {Kind: KindLink},
		"decision": {Kind: KindCall, Decision: "maybe"}, "NewID": {Kind: KindCall, ID: "mine"},
	} {
		_, err := l.Append(r)
		wantError(t, err, part)
		_, err = l.Commit(r)
		wantError(t, err, part)
	}
	for part, link := range map[string]Link{
		"needs an ID": {JWS: "a"}, "compact": {ID: "a", JWS: "a\n"}, "anchor": {ID: "a", JWS: "a", Anchor: []byte("{")},
		"limit": {ID: "a", JWS: strings.Repeat("a", maxLink+1)},
	} {
		wantError(t, l.AppendLink(link), part)
	}
	if data := f.contents(); len(data) > 0 {
		t.Errorf("wrote %s", data)
	}
}

func TestLinksAreWrittenOnceAndReadWhole(t *testing.T) {
	f := newFixture(t)
	root := Link{ID: "root", Purpose: "all", JWS: strings.Repeat("abc.", maxLink/4), Anchor: []byte(`{"iss":"me"}`)}
	twin := Link{ID: "root", Parent: "root", JWS: "same.id.other.link"}
	one, other := f.open(), f.open()
	for _, link := range []Link{root, root, twin, root} {
		f.ok(one.AppendLink(link))
	}
	f.ok(other.AppendLink(root))
	var got []Link
	for _, r := range f.read(Filter{}) {
		got = append(got, *r.Link)
	}
	if !cmp.Equal(got, []Link{root, twin, root}) {
		t.Errorf("read %d links, or not whole", len(got))
	}
	checkLines(t, f.contents())

	// A crash between two pieces must not yield part of a link.
	f.crash(one)
	f.crash(other)
	cut := newFixture(t)
	cut.ok(cut.open().Close())
	cut.store(cut.segments()[0], append(bytes.Join(f.leaves()[:2], []byte("\n")), '\n'))
	if got := cut.read(Filter{}); len(got) != 0 {
		t.Errorf("read %d records", len(got))
	}
}
