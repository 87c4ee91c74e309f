package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

var varying = regexp.MustCompile(`(\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d |\b[0-9a-f]{8} | — .*`)

type writer = func(io.Writer, iter.Seq2[provenance.Record, error], Style) error

// shape returns what write prints, less times, ids and reasons.
func (w *world) shape(write writer, records iter.Seq2[provenance.Record, error]) string {
	var out strings.Builder
	w.must(write(&out, records, Style{Workspace: w.workspace}))
	return varying.ReplaceAllString(out.String(), "")
}

// twoWorkers logs the interleaved calls of two tasks, and returns the second.
func (w *world) twoWorkers() context.Context {
	root := w.Context(capability.Write("."), mail(), capability.Tool("tidy", nil))
	a, _ := w.delegate(root, "fix a", capability.Read("."), capability.Write("a"), capability.Tool("tidy", nil))
	b, done := w.delegate(root, "fix b", capability.Write("b"), mail())
	defer done()
	w.must(w.read(a, "README.md"))
	w.must(w.write(b, "b/b.go"))
	w.denied(w.write(a, "b/b.go"))
	_, err := tools.WrapJSON(w.Guard, "tidy", func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		return nil, errors.Join(w.files.Remove(ctx, "a/a.go"), io.EOF)
	}).Call(a, nil)
	if !errors.Is(err, io.EOF) {
		w.t.Fatal(err)
	}
	_, err = w.Guard.Begin(b, tools.Action{Tool: "mail", Args: []byte(toOps)})
	w.must(err)
	w.denied(w.read(context.Background(), "README.md"))
	return b
}

func TestTree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.twoWorkers()
		want := `token [write .; call mail, tidy]
├─ token fix a [read .; write a/; call tidy]
│  ├─ ok     fs.read README.md
│  ├─ DENIED fs.write b/b.go
│  └─ failed tidy
│     └─ ok     fs.remove delete a/a.go
└─ token fix b [write b/; call mail]
   ├─ ok     fs.write b/b.go
   └─ outcome unknown mail {"to":"ops@example.com"}
no token
└─ DENIED fs.read README.md
`
		if diff := cmp.Diff(want, w.shape(WriteTree, w.all())); diff != "" {
			t.Error(diff)
		}

		want = `token [write .; call mail, tidy]
└─ token fix a [read .; write a/; call tidy]
   └─ ok     fs.remove delete a/a.go
`
		some := provenance.Read(t.Context(), w.LogDir(), provenance.Filter{Path: w.path("a")})
		if diff := cmp.Diff(want, w.shape(WriteTree, WithLinks(some, w.all()))); diff != "" {
			t.Error(diff)
		}
		wantAll(t, w.shape(WriteLines, w.all()), "token fix b [", "started fs.write b/b.go\nok     fs.write b/b.go\n")
	})
}

func sequence(records ...provenance.Record) iter.Seq2[provenance.Record, error] {
	return func(yield func(provenance.Record, error) bool) {
		for i, r := range records {
			if r.Index = int64(i); !yield(r, nil) {
				return
			}
		}
	}
}

func TestTreeJoinsCallsAcrossParts(t *testing.T) {
	records := slices.Concat(
		[]provenance.Record{{Kind: provenance.KindIntent, ID: "1", Tool: "slow"},
			{Kind: provenance.KindIntent, ID: "2", Tool: "lost"}},
		slices.Repeat([]provenance.Record{{Kind: provenance.KindCall, Tool: "quick"}}, 2*treeLines),
		[]provenance.Record{{Kind: provenance.KindResult, Cause: "1", Outcome: &provenance.Outcome{Exit: new(3)}}},
	)
	var out strings.Builder
	if err := WriteTree(&out, sequence(records...), Style{}); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]int{
		"started slow": 1, "exit 3 slow": 1, "started lost": 1, "outcome unknown lost": 1, "outcome unknown": 1,
		"quick": 2 * treeLines, "no token": 3,
	} {
		if got := strings.Count(out.String(), line); got != want {
			t.Errorf("%q appears %d times, want %d", line, got, want)
		}
	}
}

func TestTreeSurvivesCyclesAndDepth(t *testing.T) {
	records := []provenance.Record{{Link: &provenance.Link{ID: "a", Parent: "b"}},
		{Link: &provenance.Link{ID: "b", Parent: "a"}}}
	for i := range 1000 {
		records = append(records, provenance.Record{
			Kind: provenance.KindCall, ID: fmt.Sprint(i + 1), Cause: fmt.Sprint(i), Token: "b", Tool: "deep",
		})
	}
	var out strings.Builder
	if err := WriteTree(&out, sequence(records...), Style{}); err != nil ||
		strings.Count(out.String(), "deep") != 1000 || out.Len() > 100_000 {
		t.Errorf("got %d bytes and %v", out.Len(), err)
	}
}

// spray logs text in every place that an agent, or a forger, can put some.
func (w *world) spray(s string) {
	ctx, done := w.delegate(w.Context(capability.Write("."), capability.Tool(s, nil)), s, capability.Write("."),
		capability.Tool(s, nil))
	defer done()
	args, err := json.Marshal(map[string]string{s: s, "plain": s})
	w.must(err)
	w.must(w.call(ctx, s, string(args), tools.Bulky(s)))
	w.denied(w.call(ctx, s+"2", string(args)))
	w.must(w.Log.AppendLink(provenance.Link{ID: s, Parent: s + "2", Purpose: s, JWS: "a.b.c"}))
	var effects []provenance.Effect
	for _, name := range []string{"fs.read", "fs.write", "net", "secret", s} {
		effects = append(effects, provenance.Effect{
			Name: name, Target: w.path("a") + "/" + s, Method: s, Host: s, Digest: s, Before: s, After: s,
		})
	}
	for _, token := range []string{idOf(ctx), idOf(ctx), s} {
		id := w.forge(provenance.Record{Token: token, Tool: s, Reason: s, Effects: effects})
		w.forge(provenance.Record{
			Kind: provenance.KindResult, Cause: id, Token: token, Tool: s,
			Outcome: &provenance.Outcome{Error: s, Changed: []string{s}},
		})
	}
	command, err := json.Marshal(map[string]any{"args": []string{s, s}, "dir": s})
	w.must(err)
	w.forge(provenance.Record{
		Token: s, Tool: "exec", Args: command, Effects: []provenance.Effect{{Name: "exec", Target: s}},
	})
	w.forge(provenance.Record{Kind: provenance.KindNote, Token: s, Tool: s, Reason: s})
}

func TestAgentTextStaysText(t *testing.T) {
	w := newWorld(t)
	w.spray("\x1b[2J\nforged\r\u202e\u009b\x07")
	result, verifyErr := w.verify()
	changes, err := Blame(t.Context(), w.LogDir(), w.workspace, 9)
	w.must(err)
	var out strings.Builder
	w.must(errors.Join(WriteTree(&out, w.all(), Style{}), WriteLines(&out, w.all(), Style{}),
		WriteBlame(&out, changes, Style{})))
	fmt.Fprintln(&out, strings.Join(result.Summary(), "\n"), verifyErr)

	wantAll(t, out.String(), `\x1b[2J\nforged\r\u202e\u009b\a`)
	for line := range strings.SplitSeq(out.String(), "\n") {
		if strings.HasPrefix(line, "forged") ||
			strings.ContainsFunc(line, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Errorf("unsafe line %q", line)
		}
	}
}

func TestLongTextKeepsBothEnds(t *testing.T) {
	for pad := range 4 {
		got := text(strings.Repeat("<", pad) + "start" + strings.Repeat("世", 1000) + "end" + strings.Repeat(">", pad))
		if wantAll(t, got, "start世", "世…世", "世end"); len(got) > 2*maxShown {
			t.Errorf("%d bytes are shown", len(got))
		}
	}
}

func TestTreeReadsPastDamage(t *testing.T) {
	w := newWorld(t)
	w.twoWorkers()
	w.damage(`"tool":"fs.read"`, `"tool";"fs.read"`)
	var out strings.Builder
	err := WriteTree(&out, w.all(), Style{Color: true})
	if _, ok := errors.AsType[*provenance.DamageError](err); !ok {
		t.Errorf("got %v, want damage", err)
	}
	wantAll(t, out.String(), "\x1b[1;31mDENIED\x1b[0m fs.write")
}

func TestFindTask(t *testing.T) {
	w := newWorld(t)
	for _, link := range []provenance.Link{{ID: "ab12", JWS: "a"}, {ID: "ab12", JWS: "b"}, {ID: "ab34", JWS: "c"}} {
		w.must(w.Log.AppendLink(link))
	}
	for prefix, want := range map[string]string{"AB1": "ab12 <nil>", "ab": "several tokens", "b": "no token"} {
		id, err := FindTask(t.Context(), w.LogDir(), "", prefix)
		wantAll(t, fmt.Sprint(id, " ", err), want)
	}
}

func TestWorkspaceInAMessageIsADot(t *testing.T) {
	const message, want = `"/w/a" is not within ["/w/" "/w/src/" "/work/"]`, `"a" is not within ["." "src/" "/work/"]`
	if got := (Style{Workspace: "/w"}).prose(message); got != want {
		t.Errorf("got %s", got)
	}
}
