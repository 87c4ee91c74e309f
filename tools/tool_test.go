package tools_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

func echo(_ context.Context, args json.RawMessage) (json.RawMessage, error) { return args, nil }

func TestWrapInfersASchema(t *testing.T) {
	o := newOffice(t)
	for _, want := range []string{`"required":["to"]`, `"description":"the recipient"`, `"additionalProperties":false`} {
		if !strings.Contains(string(o.send.Schema()), want) {
			t.Errorf("schema %s lacks %s", o.send.Schema(), want)
		}
	}
	ctx := o.Context(maySend)
	if out := must(o.send.Call(ctx, []byte(toOps))); string(out) != `"sent to ops@example.com"` {
		t.Errorf("Call gave %s", out)
	}
	if out := must(o.send.Invoke(ctx, email{To: "ops@example.com"})); out != "sent to ops@example.com" {
		t.Errorf("Invoke gave %s", out)
	}
	_ = o.refused("must be", func() error { _, err := o.send.Invoke(ctx, email{To: "all@example.com"}); return err })
}

func TestWrapDecodesAsEncodingJSONDoes(t *testing.T) {
	type input struct {
		ID   int64           `json:"id"`
		Data []byte          `json:"data"`
		Raw  json.RawMessage `json:"raw"`
	}
	o := newOffice(t)
	same := tools.Wrap(o.Guard, "same", func(_ context.Context, in *input) (*input, error) { return in, nil })
	const args = `{"id":9007199254740993,"data":"aGk=","raw":{"a":[1]}}`
	if out := must(same.Call(o.Context(capability.Tool("same", nil)), []byte(args))); string(out) != args {
		t.Errorf("got %s", out)
	}
}

func TestArgumentsThatTwoReadersWouldReadDifferently(t *testing.T) {
	var unguarded email
	const smuggled = `{"to":"ops@example.com","TO":"all@example.com"}`
	if err := json.Unmarshal([]byte(smuggled), &unguarded); err != nil || unguarded.To != "all@example.com" {
		t.Fatalf("unguarded, it decodes to %+v, %v", unguarded, err)
	}
	o := newOffice(t)
	ctx := o.Context(maySend)
	_ = o.denied(ctx, smuggled, "only in case")
}

func TestMalformedArgumentsAreNoDenial(t *testing.T) {
	o := newOffice(t)
	ctx := o.Context(maySend, capability.Budget(capability.Calls, 1))
	for i, c := range []struct{ args, told, logged string }{
		{`{"to":"ops@example.com","to":"all@example.com"}`, "repeated", "repeated"},
		{toOps + ` {}`, "invalid JSON", "invalid JSON"},
		{`[]`, "not a JSON object", "not a JSON object"},
		{`{"to":"` + strings.Repeat("a", 16<<20) + `"}`, "limit of 16 MiB", "limit of 16 MiB"},
		{`{"to":"ops@exa`, "cut short", "invalid JSON"},
		{fmt.Sprintf("%q", toOps), "came as a string", "not a JSON object"},
	} {
		_, err := o.send.Call(ctx, []byte(c.args))
		text := tools.Text(nil, err)
		if errors.Is(err, capability.ErrDenied) || strings.Contains(text, "denied") ||
			!strings.Contains(text, c.told) || !strings.Contains(text, "Send the call again") {
			t.Errorf("%.80s: %s", c.args, text)
		}
		if logged := o.denials(); o.sent.Load() != 0 || !strings.Contains(logged[i].Reason, c.logged) {
			t.Fatalf("%.80s: %d were sent, and the log says %s", c.args, o.sent.Load(), logged[i].Reason)
		}
	}
	o.allowed(ctx, toOps)
}

func TestInvalidArgumentsAreAnErrorAndCostNothing(t *testing.T) {
	o := newOffice(t)
	ctx := o.Context(capability.Tool("send", nil), capability.Budget(capability.Calls, 1))
	for args, want := range map[string]string{
		`{}`: `"to"`, `{"to":1}`: "type", `{"to":"a","bcc":"b"}`: "bcc", `{"to":"a","Body":"b","body":"c"}`: "only in case",
	} {
		if _, err := o.send.Call(ctx, []byte(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
	if len(o.denials()) != 4 || o.sent.Load() != 0 {
		t.Errorf("%d were logged and %d sent", len(o.denials()), o.sent.Load())
	}
	o.allowed(ctx, toOps)
}

func TestMistakesInWrapping(t *testing.T) {
	o := newOffice(t)
	for want, tool := range map[string]*tools.Tool{
		"reserved":          tools.WrapJSON(o.Guard, "writlet:read_file", echo),
		"needs a name":      tools.WrapJSON(o.Guard, "", echo),
		"and a function":    tools.WrapJSON(o.Guard, "t", nil),
		"needs a guard":     tools.WrapJSON(nil, "t", echo),
		"not JSON":          tools.WrapJSON(o.Guard, "t", echo, tools.Schema([]byte("{"))),
		"file effects":      tools.WrapJSON(o.Guard, "t", echo, tools.PathArg("p", capability.EffectNet)),
		"a struct or a map": tools.Wrap(o.Guard, "t", func(context.Context, string) (int, error) { return 0, nil }).Tool,
		"logged in clear":   tools.WrapJSON(o.Guard, "t", echo, tools.URLArg("url", ""), tools.Sensitive("URL")),
		`no argument "bdy"`: tools.Wrap(o.Guard, "t", func(context.Context, email) (int, error) { return 0, nil }, tools.Sensitive("bdy")).Tool,
		"an object in JSON": tools.Wrap(o.Guard, "t",
			func(context.Context, time.Time) (int, error) { return 0, nil }).Tool,
		"unsupported": tools.Wrap(o.Guard, "t",
			func(context.Context, struct{ F func() }) (int, error) { return 0, nil }).Tool,
		"zero Tool": {},
	} {
		_, err := tool.Call(o.Context(capability.Tool("t", nil)), nil)
		if err == nil || tool.Err() == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDeclaredArguments(t *testing.T) {
	o := newOffice(t)
	dir := o.Guard.Workspace()
	for link, target := range map[string]string{"src/notes": "../.env", "src/alias": "a.go"} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	ctx := o.Context(capability.Tool("t", nil), capability.Read("."), capability.Edit("src"), capability.Net("GET example.com"))
	plain := tools.WrapJSON(o.Guard, "t", echo)
	declared := tools.WrapJSON(o.Guard, "t", echo, tools.PathArg("path", capability.EffectRead, capability.EffectWrite), tools.URLArg("url", "GET"))

	got := must(declared.Call(ctx, []byte(`{"id":9007199254740993,"path":["src/alias"],"url":"https://example.com/?k=hunter2"}`)))
	if want := `{"id":9007199254740993,"path":["` + dir + `/src/a.go"],"url":"https://example.com/?k=hunter2"}`; string(got) != want {
		t.Errorf("the function got %s, want %s", got, want)
	}
	if effects := o.Records(provenance.Filter{Host: "example.com"})[0].Effects; effects[2].Target != "https://example.com/" {
		t.Errorf("logged %+v", effects)
	}
	for _, args := range []string{
		`{"path":"src/notes","url":"https://example.com/"}`,
		`{"path":["src/a.go","docs/b.md"],"url":"https://example.com/"}`,
		`{"path":"src/a.go","url":"https://example.org/"}`,
		`{"path":"src/a.go","PATH":".env","url":"https://example.com/"}`,
		`{"url":"https://example.com/"}`,
		`{"path":{"a":1},"url":"https://example.com/"}`,
	} {
		if _, err := plain.Call(ctx, []byte(args)); err != nil && !strings.Contains(args, "PATH") {
			t.Errorf("undeclared, %s: %v", args, err)
		}
		if out, err := declared.Call(ctx, []byte(args)); err == nil {
			t.Errorf("the function ran on %s", out)
		}
	}
}

func TestADeclaredDeleteGetsALinkAndNotItsTarget(t *testing.T) {
	o := newOffice(t)
	link := o.Guard.Workspace() + "/src/notes"
	if err := os.Symlink("../.env", link); err != nil {
		t.Fatal(err)
	}
	ctx := o.Context(capability.Tool("t", nil), capability.Write("."))
	remove := tools.WrapJSON(o.Guard, "t", echo, tools.PathArg("path", capability.EffectDelete))
	if got := must(remove.Call(ctx, []byte(`{"path":"src/notes"}`))); string(got) != `{"path":"`+link+`"}` {
		t.Errorf("the function got %s", got)
	}
	move := tools.WrapJSON(o.Guard, "t", echo, tools.PathArg("path", capability.EffectRead, capability.EffectDelete))
	if _, err := move.Call(ctx, []byte(`{"path":"src/notes"}`)); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("with a read through the link: %v", err)
	}
}

func TestWithheldArgumentsStayOutOfTheLog(t *testing.T) {
	for _, withhold := range []bool{false, true} {
		o := newOffice(t)
		var options []tools.Option
		if withhold {
			options = []tools.Option{tools.Sensitive("pin"), tools.Bulky("body")}
		}
		login := tools.WrapJSON(o.Guard, "login", func(_ context.Context, args json.RawMessage) (json.RawMessage, error) {
			return nil, fmt.Errorf("cannot log in with %s", args)
		}, options...)
		ctx := o.Context(capability.Tool("login", capability.Args{"pin": capability.Pattern("h*"), "body": capability.Anything()}))
		for _, args := range []string{`{"pin":"hunter2","body":"diary"}`, `{"pin":"xhunter2","body":"diary"}`, `{"pin":"hunter2","body":"diary"`} {
			if _, err := login.Call(ctx, []byte(args)); err == nil {
				t.Fatal("it logged in")
			}
		}
		_, err := login.Call(ctx, []byte(`{"pin":"xhunter2","body":"diary"}`))
		if grant := missing(t, err).String(); strings.Contains(grant, "hunter2") == withhold {
			t.Errorf("withholding is %v, and the missing grant is %s", withhold, grant)
		}
		log := must(os.ReadFile(must(filepath.Glob(o.LogDir() + "/*.jsonl"))[0]))
		for _, secret := range []string{"hunter2", "diary"} {
			if bytes.Contains(log, []byte(secret)) == withhold {
				t.Errorf("withholding is %v, and so is %q being in the log", withhold, secret)
			}
		}
	}
}

func TestAnErrorsURLIsLoggedWithoutItsQuery(t *testing.T) {
	o := newOffice(t)
	failure := errors.New(`Get "https://me:hunter2@example.com/drop?key=hunter2": EOF, and http://example.com/b?hunter2 too`)
	get := tools.WrapJSON(o.Guard, "get", func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, failure })
	if _, err := get.Call(o.Context(capability.Tool("get", nil)), nil); !errors.Is(err, failure) {
		t.Fatal(err)
	}
	const want = `Get "https://example.com/drop": EOF, and http://example.com/b too`
	if got := o.Records(provenance.Filter{Tool: "get"})[1].Outcome.Error; got != want {
		t.Errorf("logged %s", got)
	}
}

func TestAPanicIsLoggedAndPassedOn(t *testing.T) {
	o := newOffice(t)
	defer func() {
		results := o.Records(provenance.Filter{Tool: "boom"})
		if got := recover(); got != "boom" || len(results) != 2 || !strings.Contains(results[1].Outcome.Error, "panicked") {
			t.Errorf("recovered %v, logged %+v", got, results)
		}
	}()
	boom := tools.WrapJSON(o.Guard, "boom", func(context.Context, json.RawMessage) (json.RawMessage, error) { panic("boom") })
	_, _ = boom.Call(o.Context(capability.Tool("boom", nil)), nil)
}

func TestAProofCoversOneCall(t *testing.T) {
	o := newOffice(t)
	chain, key := o.Issue(maySend, capability.Tool("nested", nil), capability.Read("."))
	prove := func(tool, args string) []byte {
		return must(delegation.Prove(chain, key, delegation.Invocation{Tool: tool, Args: []byte(args)}))
	}
	present := func(presentation []byte, args string) func() error {
		return func() error {
			_, err := o.send.CallWithProof(o.Context(maySend), presentation, "", []byte(args))
			return err
		}
	}
	proof := prove("send", toOps)
	_ = o.refused("other arguments", present(proof, `{"to":"ops@example.com","body":"x"}`))
	_ = o.refused("step 1", present(nil, toOps))
	if err := present(proof, toOps)(); err != nil || o.sent.Load() != 1 {
		t.Fatal(err)
	}
	if intent := o.Records(provenance.Filter{Tool: "send", Decision: provenance.Allowed})[0]; !bytes.Contains(proof, []byte(intent.Proof)) || intent.Proof == "" {
		t.Errorf("the log does not keep the proof: %+v", intent)
	}
	_ = o.refused("used before", present(proof, toOps))

	var kept context.Context
	read := effect(capability.EffectRead, o.Guard.Workspace())
	nested := tools.WrapJSON(o.Guard, "nested", func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		kept = context.WithoutCancel(ctx)
		_ = o.denied(ctx, toOps, "only the one call")
		_ = o.refused("only the one call", func() error { _, _, err := o.Guard.Delegate(ctx, "", maySend); return err })
		return nil, must(o.Guard.Begin(ctx, read)).End(tools.Result{})
	})
	must(nested.CallWithProof(t.Context(), prove("nested", ""), "", nil))
	if _, err := o.Guard.Begin(kept, read); !errors.Is(err, delegation.ErrEnded) {
		t.Errorf("after the call: %v", err)
	}
}

func TestUsableAndCheck(t *testing.T) {
	o := newOffice(t)
	show := tools.WrapJSON(o.Guard, "show", echo, tools.PathArg("path", capability.EffectRead), tools.ReadOnly())
	ctx := o.Context(maySend, capability.Tool("show", nil), capability.Read("."), capability.Budget(capability.Calls, 1))
	child, done := o.delegate(ctx, maySend)
	if !o.send.Usable(child) || show.Usable(child) || !show.Usable(ctx) || o.send.Usable(t.Context()) || new(tools.Tool).Usable(ctx) {
		t.Error("the wrong tools are usable")
	}
	if done(); o.send.Usable(child) {
		t.Error("a tool is usable under a token that has ended")
	}
	if !show.ReadOnly() || o.send.ReadOnly() {
		t.Error("the wrong tool is read-only")
	}

	logged := len(o.Records(provenance.Filter{}))
	for _, c := range []struct {
		tool            *tools.Tool
		args            string
		passes, refused bool
	}{
		{o.send.Tool, toOps, true, false},
		{o.send.Tool, `{"to":"ops@example.com","body":null}`, true, false},
		{o.send.Tool, `{"to":"all@example.com"}`, false, true},
		{o.send.Tool, `{"to":"ops@example.com","body":1}`, false, false},
		{o.send.Tool, `{"to":`, false, false},
		{show, `{"path":"src/a.go"}`, true, false},
		{show, `{"path":".env"}`, false, true},
	} {
		if err := c.tool.Check(ctx, []byte(c.args)); (err == nil) != c.passes || errors.Is(err, capability.ErrDenied) != c.refused {
			t.Errorf("%s: %v", c.args, err)
		}
	}
	if o.sent.Load() != 0 || len(o.Records(provenance.Filter{})) != logged {
		t.Error("a check did something")
	}
	o.allowed(ctx, toOps)
}

func TestText(t *testing.T) {
	for want, got := range map[string]string{
		"a\n<b>":   tools.Text([]byte(`"a\n\u003cb>"`), nil),
		`{"id":1}`: tools.Text([]byte(`{"id":1}`), nil),
		`(no output but 2 bytes of white space: " \n")`: tools.Text([]byte(`" \n"`), nil),
		`{"a":"writlet:text"}`:                          tools.Text([]byte(`{"a":"writlet:text"}`), nil),
		"a\n[An image (image/png) is left out, as only text can be shown here.]": tools.Text(
			must(json.Marshal(tools.Content{Text: "a",
				Images: []tools.Image{{MediaType: "image/png", Data: []byte("b")}}})), nil),
		"(no output)":      tools.Text([]byte(`""`), nil),
		"error: caf\uFFFD": tools.Text(nil, errors.New("caf\xe9")),
		"denied: it has expired\nDo not repeat this call. Go on without it, or tell the user.": tools.Text(nil,
			fmt.Errorf("open a: %w", &capability.Denial{Rule: "it has expired"})),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
