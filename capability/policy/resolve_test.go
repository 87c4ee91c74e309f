//go:build unix

package policy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

func encode(t *testing.T, scope capability.Scope) string {
	t.Helper()
	data, err := scope.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestGrants(t *testing.T) {
	m := newMachine(t, map[string]string{"ws/src/a": "", "ws/docs/a": "", "ws/lib": "-> docs", "elsewhere": "-> out"})
	t.Chdir(m.path("out"))
	m.expect(m.resolve("files: {read: [README, ~/notes, '@/elsewhere'], write: [src, new/, file], edit: lib}"),
		map[string]string{
			"ws/README": "r", "home/notes": "r", "home/other": "", "out/data": "r",
			"ws/src/a": "rwd", "ws/src-old/a": "", "ws/other": "", "ws/docs/a": "rw",
			"ws/new/": "rwd", "ws/new/deep/a": "rwd", "ws/new/.env": "", "ws/file": "rwd", "ws/file/a": "",
		})
}

func TestSpellingsResolveAlike(t *testing.T) {
	m := newMachine(t, map[string]string{"ws/src/a": "", "alias": "-> ws"})
	want := encode(t, m.resolve("files: {read: ., write: [src, README], deny: [keys, config/prod], unprotect: .env}"))
	for _, m.workspace = range []string{"ws", "alias"} {
		for _, text := range []string{
			"files: {read: ./, write: [./src/, README/], deny: [./keys/, ./config//prod/], unprotect: ./.env}",
			"files: {read: '@/alias', write: ['@/ws/src', src/../README], deny: " +
				"[keys, '@/ws/config/prod'], unprotect: .env/}",
		} {
			if d := cmp.Diff(want, encode(t, m.resolve(text))); d != "" {
				t.Errorf("%s in %s:\n%s", text, m.workspace, d)
			}
		}
	}
	m.expect(m.resolve("files: {read: ., deny: '@/alias/src', unprotect: '@/alias/.env'}"),
		map[string]string{"ws/src/a": "", "ws/.env": "r", "ws/b/.env": ""})
}

func TestWorkspaceCannotSteerAGrant(t *testing.T) {
	m := newMachine(t,
		map[string]string{"ws/src": "-> @/out", "ws/gone": "-> ../absent", "ws/loop": "-> loop", "hop": "-> ws/src"})
	for path, want := range map[string]string{
		"src": `link "@/ws/src"`, "src/data": `link "@/ws/src"`, "src/../home": `link "@/ws/src"`,
		"@/ws/src": `link "@/ws/src"`,
		"@/hop":    `link "@/ws/src"`, "~/../ws/src": `link "@/ws/src"`, "gone": `link "@/ws/gone"`,
		"../out": "outside the workspace", "loop": "too many levels", "lib/**": "is a pattern",
	} {
		_, err := m.tryResolve("files:\n  write: ['" + path + "']")
		m.wantError(err, "p.yaml: line 2, column 11", want)
	}
	_, err := m.tryResolve("exec: {programs: src/data}")
	m.wantError(err, `link "@/ws/src"`)
}

func TestDenyAndReadOnly(t *testing.T) {
	m := newMachine(t, map[string]string{"ws/app/[id]/key": ""})
	m.expect(m.resolve(`files:
  write: [., '@/out', '~']
  deny: ["*.pem", config/prod, /top, '@/out/private', ~/diary, "**/a/b", ../out/up, "app/[id]/key", ws]
  readonly: [gen/, "docs/*.md"]`), map[string]string{
		"ws/README": "rwd", "ws/x/k.pem": "", "ws/K.PEM": "", "out/k.pem": "", "out/data": "rwd",
		"ws/config/prod/db": "", "ws/x/config/prod": "rwd", "out/config/prod": "rwd",
		"ws/top": "", "ws/x/top": "rwd", "out/private/a": "", "home/diary": "", "out/x/a/b": "", "out/up": "",
		"ws/app/[id]/key": "", "ws/app/i/key": "", "ws/x/ws/a": "",
		"ws/x/gen/a": "r", "ws/docs/a.md": "r", "ws/docs/a.txt": "rwd",
	})
	m.expect(m.resolve("files: {write: [., '@/out'], readonly: .}"),
		map[string]string{"ws/README": "r", "out/data": "rwd"})
	m.expect(m.resolve("files: {write: ., deny: /}"), map[string]string{"ws/README": ""})
}

func TestDenyCoversWhereLinksLead(t *testing.T) {
	m := newMachine(t, map[string]string{
		"ws/secrets": "-> store/a", "ws/config": "-> @/out", "ws/k.pem": "-> plain",
		"ws/envs/prod/vars": "-> ../../vars", "ws/envs/self": "-> .",
	})
	targets := func(access string) map[string]string {
		return map[string]string{"ws/store/a/x": access, "out/x.key": access, "ws/plain": access, "ws/vars": access,
			"out/data": "r", "ws/store/b": "r"}
	}
	m.expect(m.resolve("files: {read: [., '@/out']}"), targets("r"))
	m.expect(m.resolve(`files: {read: [., '@/out'], deny: [secrets, "config/*.key", "*.pem", "envs/*/*/vars"]}`),
		targets(""))
}

func TestNothingGrantsNothing(t *testing.T) {
	m := newMachine(t, nil)
	for _, text := range []string{"",
		"files: {read: [], write: []}\nexec: {programs: [], env: []}\nnet: {allow: []}\nsecrets: {A: {hosts: []}}",
		"exec: {toolchains: go}"} {
		got := m.resolve(text).Names()
		if !slices.Equal(got, []string{"writlet:permissions", "writlet:request_access"}) {
			t.Errorf("%s: grants %v", text, got)
		}
	}
}

func toolNames(scope capability.Scope) string {
	var names []string
	for _, name := range scope.Names() {
		name = strings.TrimPrefix(name, capability.Reserved)
		_, isEffect, _ := capability.ParseEffect(name, nil)
		if !isEffect && name != "permissions" && name != "request_access" {
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

func TestImpliedTools(t *testing.T) {
	m := newMachine(t, nil)
	for text, want := range map[string]string{
		"files: {read: .}": "glob grep list_dir read_file",
		"files: {edit: .}": "edit_file glob grep list_dir read_file write_file",
		"{files: {write: .}, builtins: {grep: false, glob: false}}": "delete_file edit_file list_dir move_file " +
			"read_file write_file",
		"exec: {programs: any}":                     "bash job_kill job_output",
		"{net: {allow: a.test}, tools: {own: any}}": "own fetch",
	} {
		if got := toolNames(m.resolve(text)); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestOtherEffects(t *testing.T) {
	scope := newMachine(t, nil).resolve("{exec: {env: CI}, net: {allow: a.test}, secrets: {KEY: {hosts: b.test}}}")
	for e, want := range map[capability.Effect]bool{
		{Kind: capability.EffectEnv, Target: "CI"}:                     true,
		{Kind: capability.EffectEnv, Target: "KEY"}:                    false,
		{Kind: capability.EffectNet, Target: "https://a.test/"}:        true,
		{Kind: capability.EffectNet, Target: "https://b.test/"}:        false,
		{Kind: capability.EffectSecret, Target: "KEY", Host: "b.test"}: true,
		{Kind: capability.EffectSecret, Target: "KEY", Host: "a.test"}: false,
	} {
		if err := scope.CheckEffect(e); (err == nil) != want {
			t.Errorf("%v: %v", e, err)
		}
	}
}

func TestBadRequests(t *testing.T) {
	m := newMachine(t, nil)
	for want, req := range map[string]capability.Request{
		"above zero":      capability.TTL(0),
		"from 0 to":       capability.Budget(capability.Calls, -1),
		"begins with":     capability.Tool("writlet:exec", nil),
		"zero Constraint": capability.Tool("t", capability.Args{"a": {}}),
		"UTF-8":           capability.Read("a\x00b"),
		`".." part`:       capability.Deny("*/../a"),
		"too long":        capability.Read(strings.Repeat("a/", 1<<18)),
		"built-in":        {Without: []string{"shell"}},
	} {
		_, err := policy.Resolve(req, m.path("ws"))
		m.wantError(err, want)
	}
	_, err := policy.Resolve(capability.Read("."), m.path("absent"))
	m.wantError(err, "not a folder")
}

func TestDefault(t *testing.T) {
	m := newMachine(t, map[string]string{"alias": "-> home"})
	scope, err := policy.Default().Resolve(m.path("ws"))
	if err != nil {
		t.Fatal(err)
	}
	m.expect(scope, map[string]string{"ws/README": "rwd", "out/data": "", "home/notes": ""})
	if e := scope.Effects(); !e.AnyProgram || len(e.Net)+len(e.Env) > 0 {
		t.Errorf("effects: %+v", e)
	}
	// A chain of nine links has to fit in 256 KiB.
	if size := len(encode(t, scope)); size > 12<<10 {
		t.Errorf("the scope takes %d bytes", size)
	}
	for _, dir := range []string{"/", m.path("home"), m.path("alias"), m.root} {
		_, err := policy.Default().Resolve(dir)
		m.wantError(err, "name a policy")
	}
}

func TestLoadedPolicyIsReadOnly(t *testing.T) {
	m := newMachine(t,
		map[string]string{"ws/real.yaml": "files: {write: ., unprotect: '*'}", "ws/p.yaml": "-> real.yaml"})
	t.Chdir(m.path("ws"))
	p, err := policy.Load("p.yaml")
	if err != nil {
		t.Fatal(err)
	}
	scope, err := p.Resolve("")
	if err != nil {
		t.Fatal(err)
	}
	m.expect(scope, map[string]string{"ws/p.yaml": "r", "ws/real.yaml": "r", "ws/README": "rwd"})
	for _, path := range []string{"absent.yaml", "."} {
		_, err := policy.Load(path)
		m.wantError(err, "reading the policy")
	}
}

func TestALinkCannotLeadAGrantUpwards(t *testing.T) {
	m := newMachine(t, map[string]string{"ws/tests": "-> .", "ws/a/tmp": "-> ..", "ws/a/here": "-> .",
		"ws/a/other": "-> ../b", "ws/b/file": ""})
	for _, link := range []string{"tests", "a/tmp", "a/here"} {
		_, err := m.tryResolve("files: {write: " + link + "/}")
		m.wantError(err, link, "more than it seems")
	}
	m.expect(m.resolve("files: {read: a/other}"), map[string]string{"ws/b/file": "r", "ws/a/file": ""})
}
