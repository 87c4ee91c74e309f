//go:build unix

package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

// findings returns "LINE SEVERITY RULE" for each that is not waived.
func (m *machine) findings(text string) string {
	m.Helper()
	found, err := parse(m, strings.ReplaceAll(text, "@@", m.root)).Lint(m.path(m.workspace))
	if err != nil {
		m.Fatal(err)
	}
	var all []string
	for _, f := range found {
		if f.Waived == "" {
			all = append(all, fmt.Sprintf("%d %s %s", f.Line, f.Severity, f.Rule))
		}
	}
	return strings.Join(all, ", ")
}

const privateKey = "-----BEGIN PRIVATE KEY-----\n"

func TestLint(t *testing.T) {
	m := newMachine(t, map[string]string{"ws/src/a.go": "", "ws/v1/a": "", "ws/.venv/bin/python": "",
		"ws/tls/a.key": privateKey, "bin/make": "", "bin/python3.12": ""})
	t.Setenv("PATH", m.path("bin")+":"+m.path("ws/.venv/bin"))
	for text, want := range map[string]string{
		"":                                                      "",
		"files: {write: .}":                                     "1 note writes-trusted, 1 note credentials",
		"files: {write: ., deny: [tls, .venv]}":                 "",
		"files: {read: src, write: src}":                        "1 note shadowed",
		"files: {read: [src, src/a.go, ./src/]}":                "1 note shadowed, 1 note shadowed",
		"files: {write: [v2/, out.txt, dist/]}":                 "",
		"files: {write: '@@/out'}":                              "",
		"files: {write: '@@/bin/new'}":                          "1 error writes-trusted",
		"files: {read: ~/.config, deny: ~/.config}":             "1 error contradiction",
		"files: {read: src, deny: [secrets, '*.p12', ~/diary]}": "1 note no-match, 1 note no-match, 1 note no-match",
		"files: {read: src, deny: v1}":                          "1 note no-effect",
		"files: {read: src, deny: SRC/A.GO}":                    "",
		"files: {read: src, deny: no/such}":                     "1 warning no-match",
		"exec: {programs: [make]}":                              "1 note interpreter",
		"exec: {programs: [python3.12]}":                        "1 warning interpreter",
		"exec: {programs: any, env: [TOKENIZERS_PARALLELISM, PUBLIC_KEY, TOKEN_FILE, BASE_URL]}": "",
		"net: {allow: ['*.internal', '*.example.co.uk', '*.localhost:3000', github.io]}":         "",
		"net: {allow: [a.example, A.example.]}":                                                  "1 note shadowed",
		"net: {allow: '*'}":                                                                      "1 note open-egress",
		"net: {allow: '*'}\ntools: {read_mail: any}":                                             "1 warning open-egress",
		"net: {allow: a.example}\nsecrets: {A: {hosts: '*.a.example'}}":                          "2 warning secret-host",
		"tools: {get_post: any, list_runs: any}":                                                 "",
		"tools: {send: {args: any, ask: true}}":                                                  "1 note open-arguments",
		"tools: {t: {args: {n: {all: [{range: {min: 0, max: 0.5, max_inclusive: false}}, {range: {min: " +
			"0.4, min_inclusive: false}}]}}}}": "",
		"files: {read: src}\ntools: {read_file: any}":                                   "",
		"limits: {files_deleted: 0, bytes_sent: 0}":                                     "",
		"files: {read: src}\ntools: {read_file: {args: {path: any}}}":                   "2 note shadowed",
		"files: {read: src}\ntools: {grep: {args: {}}}\nbuiltins: {grep: false}":        "",
		"tools: {t: {args: {user.role: {exact: a}}}}":                                   "1 warning no-match",
		"tools: {credit: {args: {amount: {range: {max: 50}}}}}":                         "1 warning open-arguments",
		"tools: {pay: {args: {totalCents: {any: [{exact: 99}, {range: {max: 5}}]}}}}":   "1 warning open-arguments",
		"tools: {pay: {args: {amount: {all: [{range: {min: 0}}, {range: {max: 5}}]}}}}": "",
		"tools: {t: {args: {offset: {range: {max: 5}}}}}":                               "",
		"limits: {bytes_sent: 1MB}":                                                     "1 warning no-effect",
		"ask: ['secret:A']":                                                             "1 error no-effect",
		"ttl: 7d":                                                                       "",
		"ttl: 91d":                                                                      "1 error lifetime",
	} {
		if got := m.findings(text); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestLintRefusesAHugePolicy(t *testing.T) {
	m := newMachine(t, nil)
	_, err := parse(t, "files:\n  read:\n"+strings.Repeat("    - a\n", 5000)).Lint(m.path("ws"))
	m.wantError(err, "line 4097", "4096 entries")
}

func TestLintOfTrackedFiles(t *testing.T) {
	m := newMachine(t, map[string]string{"ws/.env": "", "ws/a/secret": ""})
	m.gitInit("ws")
	if got := m.findings("files: {read: ., deny: secret}"); got != "" {
		t.Errorf("before they are tracked: %s", got)
	}
	m.git("ws", "add", "-f", ".")
	for text, want := range map[string]string{
		"files:\n  read: .\n  deny: secret":         "2 warning tracked, 3 warning tracked",
		"files:\n  read: .\n  deny: [secret, .git]": "",
		"files:\n  read: a\n  deny: secret":         "",
	} {
		if got := m.findings(text); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestWaivers(t *testing.T) {
	m := newMachine(t, nil)
	for text, want := range map[string]string{
		"ttl: 30d": "1 warning lifetime",
		"ttl: 30d # lint:allow lifetime a kiosk's token":                      "",
		"# lint:allow lifetime: a kiosk\r\n# in the lobby\r\nttl: 30d":        "",
		"ttl: 30d # lint:allow lifetime":                                      "1 warning lifetime, 1 warning waiver",
		"ttl: 30d # lint:allow livetime a kiosk":                              "1 warning lifetime, 1 warning waiver",
		"ttl: 30d # lint:allow tracked another rule":                          "1 warning lifetime, 1 note waiver",
		"version: 1 # lint:allow lifetime another line\nttl: 30d":             "1 note waiver, 2 warning lifetime",
		"# seen: \"a # lint:allow lifetime in a comment\"\nttl: 30d":          "2 warning lifetime",
		`{ttl: 30d, files: {write: "a # lint:allow lifetime in a name.txt"}}`: "1 warning lifetime",
	} {
		if got := m.findings(text); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestInit(t *testing.T) {
	const odd = "ws/k/a\n#\x1b[2J: [b].pem"
	m := newMachine(t, map[string]string{
		"ws/go.mod": "", "ws/web/package.json": "", "ws/.github/workflows/ci.yml": "", "ws/k/public.pem": "",
		"ws/a.key": privateKey, odd: privateKey,
	})
	m.gitInit("ws")
	text, err := policy.Init(m.path("ws"))
	if err != nil || strings.Contains(string(text), "\x1b") || strings.Count(string(text), "\n") > 16 {
		t.Fatalf("got %q, %v", text, err)
	}
	p := parse(t, string(text))
	if got := p.Request().Toolchains; !slices.Equal(got, []string{"go", "node", "git"}) || len(m.failing(p)) > 0 {
		t.Errorf("toolchains %q and findings %+v in\n%s", got, m.failing(p), text)
	}
	a := m.authority(string(text))
	m.expect(a.Scope, map[string]string{"ws/go.mod": "rwd", "ws/k/public.pem": "rwd", "ws/a.key": "", odd: "",
		"ws/.github/workflows/ci.yml": "r"})
	_, err = policy.Init(m.path("home"))
	m.wantError(err, "home folder")
}

func TestUnused(t *testing.T) {
	m := diffMachine(t)
	p := parse(t, `files:
  read: [docs, README]
  write: [src, out/]
exec: {programs: [one, two], env: [CI], toolchains: [go]}
net: {allow: [a.example, b.example]}
secrets: {A: {hosts: [a.example, b.example]}, B: {hosts: a.example}}
tools: {used: any, idle: any}`)
	found, err := p.Unused(m.path("ws"), []capability.Effect{
		{Kind: capability.EffectRead, Target: m.path("ws/src/gen/a.go")},
		{Kind: capability.EffectRead, Target: m.path("ws/README")},
		{Kind: capability.EffectWrite, Target: m.path("ws/out/a")},
		{Kind: capability.EffectExec, Target: m.path("bin/one")},
		{Kind: capability.EffectNet, Target: "https://a.example/"},
		{Kind: capability.EffectSecret, Target: "A", Host: "https://a.example/"},
	}, []string{"used"})
	var got []string
	for _, f := range found {
		got = append(got, fmt.Sprint(f.Line, " ", strings.TrimSuffix(f.Message, " was not used")))
	}
	want := []string{
		`2 files.read: "docs"`, `3 files.write: "src" was only read`, `4 exec.programs: "two"`, `4 exec.env: "CI"`,
		`4 exec.toolchains: "go"`,
		`5 net.allow: "b.example"`, `6 secrets.A.hosts: "b.example"`, `6 secrets: "B"`, `7 tools: "idle"`,
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}
