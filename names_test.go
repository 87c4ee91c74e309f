package writlet_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// callBuiltin returns what a model would be shown.
func callBuiltin(ctx context.Context, w *writlet.Host, name, args string) (string, error) {
	all := w.Builtins()
	out, err := all[slices.IndexFunc(all, func(t *tools.Tool) bool { return t.Name() == name })].Call(ctx, []byte(args))
	return tools.Text(out, err), err
}

func delegate(ctx context.Context, t *testing.T, w *writlet.Host, requests ...capability.Request) context.Context {
	t.Helper()
	child, done, err := w.Delegate(ctx, "task", requests...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(done)
	return child
}

func askAbout(names ...string) capability.Request {
	return capability.Request{Limits: capability.Limits{Ask: names}}
}

func TestALimitThatNamesNothingIsAnError(t *testing.T) {
	pin := capability.Limits{Pins: map[string]string{"serch": "sha256:" + strings.Repeat("0", 64)}}
	for want, limit := range map[string]capability.Request{
		`"wrte_file"`:    capability.Budget(capability.CallsTo("wrte_file"), 1),
		`"bash"`:         askAbout("bash"),
		`"secret:KYE"`:   askAbout("writlet:secret:KYE"),
		`"serch"`:        {Limits: pin},
		"not of effects": capability.Budget(capability.CallsTo(string(capability.EffectWrite)), 1),
	} {
		w, err := scratch(t, nil).OpenWith(capability.Write("."), capability.Tool("search", nil), limit)
		if err == nil {
			_ = w.Close()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestABuiltinDoesNotRunPastALimitOnItsName(t *testing.T) {
	const call = `{"path": "a.txt", "content": ""}`
	for entry, writes := range map[string]bool{
		"any":                       true,
		"{args: any, max_calls: 0}": false,
		"{args: any, ask: true}":    false,
		`{args: {path: {pattern: "*.md"}, content: any}}`: false,
	} {
		c := scratch(t, map[string]string{"policy.yaml": "files: {write: .}\ntools: {write_file: " + entry + "}"})
		c.Policy = c.Workspace + "/policy.yaml"
		w := open(t, c)
		root := w.Context(t.Context())
		for _, ctx := range []context.Context{root, delegate(root, t, w, capability.Write("."))} {
			text, _ := callBuiltin(ctx, w, "write_file", call)
			wrote := os.Remove(c.Workspace+"/a.txt") == nil
			if wrote != writes || !writes && !strings.Contains(text, `"builtins"`) {
				t.Errorf("%s: wrote: %t; %s", entry, wrote, text)
			}
			if err := w.Check(ctx, "writlet:write_file", []byte(call)); (err == nil) != writes {
				t.Errorf("%s: Check says %v", entry, err)
			}
		}
		if err := w.Check(root, "write_file", []byte(call)); err != nil &&
			!strings.Contains(err.Error(), `"builtins"`) {
			t.Errorf("%s: Check of the short name says %v", entry, err)
		}
	}
}

func TestAChildThatNamesABuiltinAsAnotherToolIsToldHow(t *testing.T) {
	w := openWith(t, scratch(t, nil), capability.Write("."))
	limited := capability.Tool("write_file", capability.Args{"path": capability.Pattern("*.md")})
	_, _, err := w.Delegate(w.Context(t.Context()), "task", capability.Write("."), limited)
	if !errors.Is(err, capability.ErrDenied) || !strings.Contains(err.Error(), `"writlet:write_file"`) {
		t.Errorf("got %v", err)
	}
}

func TestATaskIsShownNothingThatOnlyItsParentHolds(t *testing.T) {
	c := scratch(t, map[string]string{"src/a": "", "hidden-folder/b": ""})
	c.OnAccessRequest = func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
	tenants := capability.OneOf("acme", "hidden-tenant")
	w := openWith(t, c,
		capability.Read("src", "hidden-folder"), capability.Net("hidden.example.com"),
		capability.Env("HIDDEN_VARIABLE"),
		capability.Tool("query", capability.Args{"tenant": tenants}),
		capability.Tool("report", capability.Args{"tenant": capability.AllOf(tenants, capability.Pattern("*"))}),
		capability.Tool("hidden_tool", nil), capability.Budget(capability.CallsTo("hidden_tool"), 3),
		capability.Request{Secrets: map[string][]string{"HIDDEN_SECRET": {"hidden.example.com"}}},
		askAbout("hidden_tool", "writlet:secret:HIDDEN_SECRET", "writlet:net", "query"),
		capability.Request{Exec: true, Toolchains: []string{}, Limits: capability.Limits{Timeout: time.Minute}})
	own := capability.Args{"tenant": capability.Exact("acme")}
	ctx := delegate(w.Context(t.Context()), t, w,
		capability.Read("src"), capability.Tool("query", own), capability.Tool("report", own))

	var shown []string
	for _, grant := range []string{
		"{tools: {query: {args: {tenant: {exact: other}}}}}", "{tools: {query: {args: {tenant: any}}}}",
		"{tools: {absent: any}}", "{files: {read: /other/}}", "{net: {allow: other.example.com}}",
		"{exec: {env: OTHER}}",
	} {
		text, err := callBuiltin(ctx, w, "request_access", `{"reason": "", "grant": "`+grant+`"}`)
		if !errors.Is(err, capability.ErrDenied) || len(shown) > 0 && text != shown[0] {
			t.Errorf("%s is not refused as the others are: %s", grant, text)
		}
		shown = append(shown, text)
	}
	permissions, err := callBuiltin(ctx, w, "permissions", "{}")
	if err != nil || !strings.Contains(permissions, "approval: query\n") || strings.Contains(permissions, "Longest") {
		t.Errorf("permissions: %s", permissions)
	}
	other := capability.Tool("report", capability.Args{"tenant": capability.Exact("other")})
	_, _, delegating := w.Delegate(ctx, "task", other)
	refusal := w.Check(ctx, "report", []byte(`{"tenant": "other"}`))
	for _, text := range append(shown, permissions, delegating.Error(), refusal.Error()) {
		if strings.Contains(strings.ToLower(text), "hidden") {
			t.Errorf("the task is shown: %s", text)
		}
	}

	logged := false
	for r, err := range provenance.Read(t.Context(), w.LogDir(), provenance.Filter{Decision: provenance.Denied}) {
		logged = logged || err == nil && strings.Contains(r.Reason, "hidden-tenant")
	}
	if !logged {
		t.Error("the log does not tell the operator why")
	}
}

func TestADenyHoldsHoweverAccentsAreEncoded(t *testing.T) {
	const composed, decomposed = "donn\u00e9es", "donne\u0301es"
	for _, spelling := range [][2]string{{composed, decomposed}, {decomposed, composed}} {
		pattern, name := spelling[0], spelling[1]
		c := scratch(t, map[string]string{name + "/a": "", "target/a": "", "sub/other": ""})
		paths := []string{name + "/a"}
		if os.Symlink("../target", c.Workspace+"/sub/"+name) == nil {
			paths = append(paths, "target/a")
		} else {
			testenv.Unavailable(t, "symlinks cannot be made")
		}
		free := openWith(t, c, capability.Read("."))
		guarded := openWith(t, c, capability.Read("."), capability.Deny("/"+pattern, "sub/"+pattern))
		for _, path := range paths {
			if _, err := free.Files().ReadFile(free.Context(t.Context()), path); err != nil {
				t.Fatal(err)
			}
			_, err := guarded.Files().ReadFile(guarded.Context(t.Context()), path)
			if !errors.Is(err, capability.ErrDenied) {
				t.Errorf("under deny %+q, reading %+q: %v", pattern, path, err)
			}
		}
	}
}
