//go:build unix

package policy_test

import (
	"errors"
	"testing"

	"pgregory.net/rapid"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

func (m *machine) narrow(parent capability.Scope, requests ...capability.Request) capability.Scope {
	m.Helper()
	req, err := capability.Merge(requests...)
	if err != nil {
		m.Fatal(err)
	}
	child, err := policy.Narrow(parent, req, m.path(m.workspace))
	if err == nil {
		err = parent.Subsumes(child)
	}
	if err != nil {
		m.Fatal(err)
	}
	return child
}

const parentPolicy = `
files: {read: ., write: [src/], deny: "*.pem", readonly: src/gen, unprotect: .env.test}
net: {allow: "*.a.test"}
tools: {mail: {args: {to: {one_of: [a, b]}}}, other: any}
builtins: {grep: false, read_file: {args: {path: any}}}`

func TestChildInherits(t *testing.T) {
	m := newMachine(t, nil)
	child := m.narrow(m.resolve(parentPolicy), capability.Write("src/"), capability.Deny("mine"),
		capability.Tool("mail", nil))
	m.expect(child, map[string]string{
		"ws/src/a": "rwd", "ws/README": "", "ws/src/k.pem": "", "ws/src/gen/a": "r", "ws/src/.env": "",
		"ws/src/.env.test": "rwd", "ws/src/mine": "",
	})
	got, want := toolNames(child), "mail delete_file edit_file glob list_dir move_file read_file write_file"
	if got != want {
		t.Errorf("tools: got %s, want %s", got, want)
	}
	for name, want := range map[string]string{"mail": `{"to": {one_of: ["a", "b"]}}`,
		"writlet:read_file": `{"path": any}`} {
		if args, _ := child.Args(name); args.String() != want {
			t.Errorf("%s: got %v, want %s", name, args, want)
		}
	}
}

func TestExcessIsNamedWithItsLine(t *testing.T) {
	m := newMachine(t, nil)
	parent := m.resolve(parentPolicy)
	for text, want := range map[string]string{
		"files: {read: ., write: docs/}":          "@/ws/docs/",
		"files: {write: src/gen/}":                "readonly rule",
		"files: {read: .env}":                     "default protection",
		"exec: {programs: any}":                   "exec",
		"exec: {env: CI}":                         "env",
		"secrets: {KEY: {hosts: x.a.test}}":       "KEY",
		"tools: {new: any}":                       "new",
		"tools: {mail: {args: {to: {exact: c}}}}": `"to"`,
		"builtins: {grep: {max_calls: 1}}":        "grep",
	} {
		_, err := parse(t, "net: {allow: x.a.test}\n"+text).Narrow(parent, m.path("ws"))
		if m.wantError(err, "line 2,", want); !errors.Is(err, capability.ErrDenied) {
			t.Errorf("%s: %v is not a denial", text, err)
		}
	}
	_, err := parse(t, "\nfiles: {unprotect: .env}").Narrow(parent, m.path("ws"))
	m.wantError(err, "line 2,", "only an issuer")
	_, err = policy.Narrow(parent, capability.Exec(), m.path("ws"))
	m.wantError(err, "delegating exec")
}

func TestChildNeverHasMore(t *testing.T) {
	m := newMachine(t, map[string]string{"ws/a/b/c": "", "ws/b/a": "", "ws/link": "-> a/b", "ws/.env": "-> b/a"})
	names := []string{".", "a", "a/b", "a/b/c", "b", "b/a", "link", "c", ".env", "a/.env", ".git/config"}
	some := rapid.SliceOfN(rapid.SampledFrom(names), 0, 2)
	draw := func(t *rapid.T) capability.Request {
		return capability.Request{
			Read: some.Draw(t, "read"), Write: some.Draw(t, "write"), Deny: some.Draw(t, "deny"),
			ReadOnly: some.Draw(t, "readonly"),
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		root := draw(t)
		root.Edit = []string{"."}
		parent, err := policy.Resolve(root, m.path("ws"))
		if err != nil {
			t.Fatal(err)
		}
		req := draw(t)
		child, err := policy.Narrow(parent, req, m.path("ws"))
		if errors.Is(err, capability.ErrDenied) {
			return
		}
		alone, aloneErr := policy.Resolve(req, m.path("ws"))
		if err != nil || aloneErr != nil {
			t.Fatal(err, aloneErr)
		}
		for _, name := range names {
			for _, kind := range []capability.Kind{capability.EffectRead, capability.EffectWrite,
				capability.EffectDelete} {
				e := capability.Effect{Kind: kind, Target: m.path("ws/" + name)}
				got, want := child.CheckEffect(e) == nil, parent.CheckEffect(e) == nil && alone.CheckEffect(e) == nil
				if got != want {
					t.Fatalf("%v: allowed is %v", e, got)
				}
			}
		}
	})
}
