//go:build unix

package audit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// A lesson is a world in which work is done under one policy.
type lesson struct {
	*world
	ctx  context.Context
	wide *policy.Policy
	bin  string
}

func newLesson(t *testing.T, wide string, files ...string) *lesson {
	l := &lesson{world: newWorld(t), bin: testenv.Dir(t)}
	for _, name := range files {
		testenv.Write(t, l.workspace, map[string]string{name: "x"})
	}
	for _, name := range []string{"go", "python3.12", "helper"} {
		l.must(os.WriteFile(filepath.Join(l.bin, name), nil, 0o755))
	}
	l.must(os.Symlink("python3.12", filepath.Join(l.bin, "python3")))
	t.Setenv("PATH", l.bin)
	var err error
	l.wide, err = policy.Parse("wide.yaml", []byte(wide))
	l.must(err)
	l.ctx = l.Context(l.wide.Request())
	return l
}

// trace logs a command as the sandbox would. Each effect is "NAME TARGET", with a
// last slash for a folder.
func (l *lesson) trace(program string, changed []string, effects ...string) {
	l.t.Helper()
	effect := func(text string) tools.Effect {
		name, target, _ := strings.Cut(text, " ")
		e := capability.Effect{
			Kind: capability.Kind(capability.Reserved + name), Target: target, Dir: strings.HasSuffix(target, "/"),
		}
		if name != "net" && !filepath.IsAbs(target) {
			e.Target = l.path(target)
		}
		return tools.Effect{Effect: e}
	}
	op, err := l.Guard.Begin(l.ctx,
		tools.Action{Effects: []tools.Effect{effect("exec " + filepath.Join(l.bin, program))}})
	l.must(err)
	result := tools.Result{Exit: new(0)}
	for _, name := range changed {
		result.Changed = append(result.Changed, l.path(name))
	}
	for _, text := range effects {
		if e := effect(text); e.Kind != capability.EffectNet {
			result.Effects = append(result.Effects, e)
		} else if conn, err := l.Guard.Begin(op.Context(), tools.Action{Effects: []tools.Effect{e}}); err == nil {
			l.must(conn.End(tools.Result{}))
		}
	}
	l.must(op.End(result))
}

// learn returns the text, having checked that it gains nothing on the wide policy.
func (l *lesson) learn() (string, capability.Scope) {
	l.t.Helper()
	learnt, err := Learn(l.all(), LearnConfig{Workspace: l.workspace, Policy: l.wide})
	l.must(err)
	text, err := learnt.Text()
	l.must(err)
	p, err := policy.Parse("learnt.yaml", text)
	l.must(err)
	before, err := l.wide.Authority(l.workspace)
	l.must(err)
	after, err := p.Authority(l.workspace)
	l.must(err)
	gained, _ := policy.Diff(before, after)
	for _, g := range gained {
		// Listed programs are readable wherever they are, and these are in no toolchain.
		if g.Name != "toolchains" || !strings.Contains(g.Detail, l.bin) {
			l.t.Errorf("it gains %+v:\n%s", g, text)
		}
	}
	_, body, _ := strings.Cut(string(text), "version: 1\n")
	return strings.ReplaceAll(body, l.workspace, "WS"), after.Scope
}

func (l *lesson) want(want string) {
	l.t.Helper()
	if got, _ := l.learn(); got != want {
		l.t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestLearnFromATrace(t *testing.T) {
	l := newLesson(t, `ttl: 2h
files: {write: ., deny: ["*.pem", b/private]}
exec: {programs: any, timeout: 5m}
net: {allow: ["*.example.com", "db.example.com:5432", idle.example]}`, "go.mod", "out/report", "a/key.pem")
	l.trace("go", []string{"out", "out/report"},
		"fs.read go.mod", "fs.read ./", "fs.read b/", "fs.read a/a.go", "fs.read a/absent", "fs.read /etc/passwd",
		"fs.read /proc/self/maps",
		"fs.read .env", "fs.write out/tmp1", "fs.delete out/tmp1", "net https://api.example.com",
		"net tcp://db.example.com:5432", "net https://other.example")
	l.want(`ttl: 2h
files:
  read: [a/, go.mod]
  write: [out/]
  deny: ["*.pem"]
exec:
  programs: any
  toolchains: [go]
  timeout: 5m
net:
  allow: ["db.example.com:5432", "https://api.example.com"]

# Not learnt:
# - folders that were only met while walking the tree: ["b/"]

# Denied, and not granted here:
# - fs.read "WS/.env"
# - net "https://other.example"

# Unused in the given policy:
# - line 4: net.allow: "idle.example" was not used
`)
}

func TestLearnNamesPrograms(t *testing.T) {
	l := newLesson(t, "files: {write: .}\nexec: {programs: any}", "main.py", "__pycache__/main.cpython-312.pyc",
		"node_modules/a/lib/a.js")
	l.trace("python3.12", nil, "exec "+l.bin+"/helper", "fs.read __pycache__/main.cpython-312.pyc",
		"fs.write a/__pycache__/a.pyc", "fs.read node_modules/a/lib/a.js", "fs.read b/")
	l.trace("helper", nil)
	got, _ := l.learn()
	wantAll(t, got, "  read: [b/, main.py, node_modules/]\nexec:\n  programs: [helper, python3]\n  toolchains: "+
		"[python]\n", "not traced", `"." was only read`)
}

func TestLearnFromTools(t *testing.T) {
	pin := `"sha256:` + strings.Repeat("0", 64) + `"`
	l := newLesson(t, `files: {write: ., unprotect: .env}
tools:
  mail: {args: {to: {pattern: "*@example.com"}, n: {range: {max: 100}}, body: any, cc: {optional: true}}, ask: true, max_calls: 50, pin: `+pin+`}
builtins: {grep: false}
ask: [fs.delete]`)
	l.must(errors.Join(l.read(l.ctx, "README.md"), l.read(l.ctx, ".env"), l.write(l.ctx, "a/a.go"),
		l.files.Remove(l.ctx, "b/b.go")))
	if err := l.read(l.ctx, "absent"); !errors.Is(err, os.ErrNotExist) {
		t.Fatal(err)
	}
	for n := range fewValues + 1 {
		l.must(l.call(l.ctx,
			"mail", fmt.Sprintf(`{"to":"ops@example.com","n":%d,"body":"private"}`, n), tools.Sensitive("body")))
	}
	l.must(l.call(l.ctx, "mail", `{"to":"ops@example.com","n":1,"body":"private","cc":["a"]}`, tools.Sensitive("body")))
	l.denied(l.call(l.ctx, "wipe", "{}"))
	l.want(`files:
  read: [.env, README.md]
  write: [b/b.go]
  edit: [a/a.go]
  unprotect: [WS/.env]
tools:
  mail:
    args:
      body: any
      cc: {one_of: [["a"]], optional: true}
      n: {range: {max: 100}}
      to: {one_of: ["ops@example.com"]}
    max_calls: 50
    ask: true
    pin: ` + pin + `
builtins:
  grep: false
ask: [fs.delete]

# Denied, and not granted here:
# - "wipe"
`)
}

func TestLearnKeepsWithinNarrowRules(t *testing.T) {
	server := newWorld(t).server()
	l := newLesson(t, fmt.Sprintf("net: {allow: '%s/v1/'}\nsecrets: {API_TOKEN: {hosts: '%[1]s/v1/'}}", server.URL))
	l.must(l.get(l.ctx, server.URL+"/v1/a?key=private", ""))
	l.denied(l.get(l.ctx, server.URL+"/admin", ""))
	got, _ := l.learn()
	wantAll(t, got, fmt.Sprintf(`allow: ["GET %s/v1/"]`, server.URL), `"API_TOKEN" was not used`)
}

func TestLearnNeverGrantsWhatWasDenied(t *testing.T) {
	names := []string{"a/plain", "a/b: [c] #{d,e} ", "a/new\nline\x1b[2J\u202e", "a/back\\slash*", "a/\xff"}
	l := newLesson(t, "files: {read: .}\nexec: {programs: any}")
	child, done := l.delegate(l.ctx, "elsewhere", capability.Read("b"))
	defer done()
	for _, name := range names {
		l.denied(l.read(child, name))
	}
	l.trace("helper", nil, "fs.read a/a.go")
	text, scope := l.learn()
	for _, name := range append(names, "a/a.go") {
		if err := scope.CheckEffect(capability.Effect{Kind: capability.EffectRead,
			Target: l.path(name)}); (err == nil) != (name == "a/a.go") {
			t.Errorf("%q: %v, under\n%s", name, err, text)
		}
	}
}

func TestLearnKeepsNamesAsNames(t *testing.T) {
	names := []string{"x\nnet: {allow: '*'}", "\x1b[2J\u202e", "~", "$HOME", "a, b", "# lint:allow", "null", "*"}
	l := newLesson(t, "files: {write: .}", append(names, "link")...)
	for _, name := range append(names, "link") {
		l.must(l.read(l.ctx, "./"+name))
	}
	l.must(errors.Join(os.Remove(l.path("link")), os.Symlink(".", l.path("link"))))
	l.denied(l.call(l.ctx, "t\nexec: {programs: any}", "{}"))
	text, scope := l.learn()
	if e := scope.Effects(); len(e.Read.Roots()) != len(names) || len(e.Net) > 0 || e.AnyProgram {
		t.Errorf("got %q from\n%s", e.Read.Roots(), text)
	}
	wantAll(t, text, `fs.read "WS/link", which`)
	if strings.ContainsFunc(text, func(c rune) bool { return c != '\n' && !unicode.IsPrint(c) }) {
		t.Errorf("%q is not plain text", text)
	}
}

func TestLearnGathersCrowds(t *testing.T) {
	l := newLesson(t, "files: {write: .}", "many/unused")
	for i := range manyInFolder + 1 {
		l.must(l.write(l.ctx, fmt.Sprint("many/", i)))
	}
	l.want("files:\n  edit: [many/]\n")
}

func TestLearnPassesOver(t *testing.T) {
	l := newLesson(t, "files: {write: .}")
	l.must(l.Guard.Note(l.ctx, "protection.quarantined",
		"moved", tools.Effect{Effect: capability.Effect{Kind: capability.EffectWrite, Target: l.path("a")}}))
	if _, err := Learn(l.all(), LearnConfig{Workspace: l.workspace}); !errors.Is(err, ErrNothingToLearn) {
		t.Errorf("from a note: %v", err)
	}
	l.must(l.read(l.ctx, "README.md"))
	if _, err := Learn(l.all(), LearnConfig{Workspace: testenv.Dir(t)}); !errors.Is(err, ErrNothingToLearn) {
		t.Errorf("from another workspace: %v", err)
	}
	l.damage(`"kind"`, `"kind`)
	if _, err := Learn(l.all(), LearnConfig{Workspace: l.workspace}); !errors.As(err, new(*provenance.DamageError)) {
		t.Errorf("from a damaged log: %v", err)
	}
}

func TestATokenThatGrantsNothingLoosensNothing(t *testing.T) {
	l := newLesson(t, "{ttl: 2h, files: {read: .}, exec: {programs: any}, limits: {calls: 50}}", "go.mod")
	l.trace("go", nil, "fs.read go.mod")
	before, _ := l.learn()
	l.must(l.Guard.Note(l.Context(), "staged.discarded", ""))
	if after, _ := l.learn(); after != before || !strings.Contains(after, "calls: 50") {
		t.Errorf("it learnt\n%s\nand then\n%s", before, after)
	}
	l.denied(l.read(l.Context(), "README.md"))
	if text, _ := l.learn(); !strings.Contains(text, `fs.read "WS/README.md"`) || !strings.Contains(text, "calls: 50") {
		t.Errorf("after a denial under it, it learnt\n%s", text)
	}
}

func TestLearnInAWorktree(t *testing.T) {
	l := newLesson(t, "{files: {read: .}, exec: {programs: any}}", "README")
	main := testenv.Dir(t)
	testenv.Write(t, main, map[string]string{"objects/a": "", "worktrees/w/commondir": "../..\n",
		"worktrees/w/gitdir": l.path(".git") + "\n"})
	testenv.Write(t, l.workspace, map[string]string{".git": "gitdir: " + main + "/worktrees/w\n"})
	l.ctx = l.Context(l.wide.Request())
	l.trace("go", nil, "fs.read .git", "fs.read "+main+"/objects/a")
	text, scope := l.learn()
	if strings.Contains(text, "Not learnt") ||
		scope.CheckEffect(capability.Effect{Kind: capability.EffectRead, Target: l.path(".git")}) != nil {
		t.Errorf("it learnt\n%s", text)
	}
}

// A request's intent is logged before its name is looked up, and it can be refused then.
func TestARequestRefusedAfterItsIntentIsNotLearnt(t *testing.T) {
	l := newLesson(t, `{net: {allow: ["*.example.com"]}}`)
	for host, refused := range map[string]bool{"inner.example.com": true, "outer.example.com": false} {
		action := tools.Action{Effects: []tools.Effect{{Effect: capability.Effect{
			Kind: capability.EffectNet, Method: "GET", Target: "https://" + host + "/",
		}}}}
		op, err := l.Guard.Begin(l.ctx, action)
		l.must(err)
		if refused {
			err = l.Guard.Refuse(op.Context(), action, errors.New("its address is private"))
		}
		_ = op.End(tools.Result{Err: err})
	}
	text, _ := l.learn()
	granted, denied, _ := strings.Cut(text, "# Denied")
	if strings.Contains(granted, "inner") || !strings.Contains(granted, "outer") || !strings.Contains(denied, "inner") {
		t.Errorf("it learnt\n%s", text)
	}
}
