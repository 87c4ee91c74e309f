package compat

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/keyfile"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/mcptool"
)

var generate = flag.String("generate", "", "make the fixtures of this new `version`")

// TestMain also plays the two other processes that the generator needs.
func TestMain(m *testing.M) {
	switch flag.Parse(); flag.Arg(0) {
	case "serve":
		server := mcp.NewServer(&mcp.Implementation{Name: "library"}, nil)
		server.AddTool(&mcp.Tool{Name: "search", Description: flag.Arg(1), InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
		must(0, server.Run(context.Background(), &mcp.StdioTransport{}))
	case "crash":
		log := must(provenance.Open(userHome+"/state/log", provenance.Config{KeyDir: userHome + "/state/keys"}))
		must(log.Append(provenance.Record{Kind: provenance.KindNote, Tool: "unsealed"}))
	default:
		m.Run()
	}
}

func TestGenerate(t *testing.T) {
	if *generate == "" {
		t.Skip("it runs only with -generate")
	}
	if _, err := os.Lstat(filepath.Join("testdata", *generate)); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("testdata/%s exists, and a version's fixtures are never replaced", *generate)
	}
	if !inScratchHome(t, "-generate", *generate) {
		return
	}
	g := generator{t, userHome}
	testenv.Write(t, userHome, map[string]string{
		"policy.yaml": everyKey, "project/README.md": "read me\n", "project/src/main.go": "package main\n", "project/src/old.go": "package old\n",
		"project/docs/guide.md": "a guide\n", "schema.sql": string(must(os.ReadFile(firstMigration))),
	})
	g.longLog()
	g.tokens()
	g.pin("Finds books.")
	g.pin("Finds books, and more.")
	g.crash(`{"v":1,"index":`)
	g.stage()
	g.work()
	g.crash("")
	g.write("made", time.Now().UTC().Add(time.Second).Format(time.RFC3339)+"\n")
	check(t, errors.Join(os.RemoveAll(g.path(".cache")), os.RemoveAll(g.path("bin"))))
	keep(t, g.fixture, *generate)
}

type generator struct {
	*testing.T
	fixture
}

func (g generator) write(name, text string) {
	check(g.T, os.WriteFile(g.path(name), []byte(text), 0o600))
}

// holder makes a key, and stores it with the token that sign gives it.
func (g generator) holder(name string, sign func(delegation.PublicKey) (delegation.Chain, error)) {
	key := delegation.GenerateKey()
	check(g.T, keyfile.Create(g.path(name+".jwk"), key))
	g.write(name+".token", must(sign(key.Public())).String()+"\n")
}

func (g generator) child(name, parent string, t delegation.Terms) {
	g.holder(name, func(holder delegation.PublicKey) (delegation.Chain, error) {
		return delegation.Attenuate(g.chain(parent), g.key(parent), holder, t)
	})
}

func (g generator) tokens() {
	p, issuer := must(policy.Load(g.path("policy.yaml"))), must(home.Dir(g.path("state")).Issuer())
	scope := must(p.Resolve(project))
	g.holder("root", func(holder delegation.PublicKey) (delegation.Chain, error) {
		return delegation.Issue(issuer, holder, delegation.Terms{Purpose: "every key", Scope: scope, Limits: p.Request().Limits, TTL: p.Request().TTL})
	})
	g.child("lead", "root", delegation.Terms{Purpose: "lead", Scope: scope, TTL: 48 * time.Hour, Delegations: 3, Audience: []string{audience}})
	narrow := must(capability.Merge(
		capability.Read("."), capability.Write("src"), capability.Exec(), capability.Net("GET https://api.example.com/v1/"),
		capability.Tool("every", nil), capability.Tool("send_email", nil), capability.Tool("search", nil),
	))
	terms := delegation.Terms{Purpose: "work", Scope: must(policy.Narrow(scope, narrow, project)), TTL: 24 * time.Hour}
	terms.Limits.Budgets = map[capability.Meter]int64{capability.CallsTo("send_email"): 1}
	for _, name := range []string{"worker", "revoked", "outlaw"} {
		g.child(name, "lead", terms)
	}

	outside := must(delegation.NewKey(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
	anchor := delegation.Anchor{Issuer: "https://issuer.example.com", Key: outside.Public()}
	check(g.T, keyfile.Create(g.path("outside.jwk"), outside))
	g.write("trust.json", string(must(json.Marshal([]delegation.Anchor{anchor, issuer.Anchor()})))+"\n")
	g.holder("guest", func(holder delegation.PublicKey) (delegation.Chain, error) {
		return delegation.Issue(outside, holder, delegation.Terms{Issuer: anchor.Issuer, Scope: must(capability.NewScope(map[string]capability.Args{"search": {}}))})
	})
}

// pin lists the tools of a server that describes its one tool so.
func (g generator) pin(description string) {
	check(g.T, os.MkdirAll(g.path("bin"), 0o755))
	check(g.T, os.WriteFile(g.path("bin/server"), must(os.ReadFile("/proc/self/exe")), 0o755))
	host := must(writlet.Config{Home: g.path("state"), Workspace: project}.OpenWith(
		capability.Read(g.path("bin")), capability.Request{Exec: true, Toolchains: []string{}}, capability.Tool("search", nil),
	))
	proxy := mcptool.Proxy{Config: mcptool.Config{Guard: host.Guard()}, Pins: g.path("state/pins"), Name: "library"}
	proxy.Command = func(ctx context.Context) *exectool.Cmd {
		return host.Command(ctx, g.path("bin/server"), "serve", description)
	}
	near, far := mcp.NewInMemoryTransports()
	done := make(chan error)
	go func() { done <- proxy.Run(host.Context(g.Context()), far) }()
	session := must(mcp.NewClient(&mcp.Implementation{Name: "client"}, nil).Connect(g.Context(), near, nil))
	must(session.ListTools(g.Context(), nil))
	check(g.T, errors.Join(session.Close(), <-done, host.Close()))
}

// crash has a process end before it seals its record, and partway through another.
func (g generator) crash(torn string) {
	check(g.T, exec.Command("/proc/self/exe", "crash").Run())
	g.write(segment, string(g.read(segment))+torn)
}

func (g generator) stage() {
	c := g.config("worker")
	c.Staged, c.Approve = true, agree
	host := must(c.Open())
	ctx, files := host.Context(g.Context()), host.Files()
	check(g.T, errors.Join(
		files.WriteFile(ctx, "src/main.go", []byte("package staged\n"), 0o644), files.Remove(ctx, "src/old.go"),
		files.Mkdir(ctx, "src/new", 0o755), files.WriteFile(ctx, "src/new/run.sh", []byte("true\n"), 0o755), host.Close(),
	))
}

func (g generator) work() {
	c := g.config("worker")
	c.Approve = agree
	host := must(c.Open())
	ctx := host.Context(g.Context())
	child, done, err := host.Delegate(ctx, "tidy", capability.Read("."), capability.Write("src"), capability.Exec())
	check(g.T, err)
	must(host.Files().ReadFile(child, "README.md"))
	check(g.T, host.Files().WriteFile(child, "src/notes.txt", []byte("notes\n"), 0o644))
	if _, err := host.Files().ReadFile(child, "src/not-utf8-\xff.pem"); !errors.Is(err, capability.ErrDenied) {
		g.Fatalf("got %v", err)
	}
	must(host.Command(child, "cat", "README.md").Output())
	done()
	must(tool(host, "send_email", tools.Bulky("body"), tools.Sensitive("subject")).Call(ctx, []byte(email)))
	must(tool(host, "every").Call(ctx, []byte(everyArgs)))
	check(g.T, errors.Join(host.Revoke(ctx, g.chain("revoked").ID()), host.Revoke(ctx, g.key("outlaw").Public().ID())))

	for _, name := range []string{"used.json", "unused.json"} {
		g.write(name, string(must(delegation.Prove(g.chain("worker"), g.key("worker"), search))))
	}
	var last string
	host.Log().Observe(func(r provenance.Record) {
		if r.Proof != "" {
			last = r.ID
		}
	})
	must(tool(host, "search").CallWithProof(g.Context(), g.read("used.json"), audience, search.Args))
	check(g.T, host.Close())
	g.write("checkpoint", must(provenance.LatestCheckpoint(host.LogDir(), host.Log().PublicKey())))
	g.write("record.proof", string(must(provenance.Prove(g.Context(), host.LogDir(), host.Log().PublicKey(), last))))
}

// longLog fills more than a segment, with records that compress well.
func (g generator) longLog() {
	log := must(provenance.Open(g.path(longLog+"/log"), provenance.Config{KeyDir: g.path(longLog + "/keys")}))
	check(g.T, log.AppendLink(provenance.Link{ID: "large", Purpose: strings.Repeat("p", 4096), JWS: strings.Repeat("j", 64<<10)}))
	for i := range longLogCalls {
		must(log.Append(provenance.Record{Kind: provenance.KindCall, Tool: fmt.Sprint(i), Args: fmt.Appendf(nil, `{"x":"%060000d"}`, 0)}))
	}
	check(g.T, log.Close())
}

const everyKey = `version: 1
ttl: 7d
files:
  read: [.]
  write: [src, tests/]
  edit: docs
  deny: ["*.pem", config/prod]
  readonly: [src/generated]
  unprotect: [.env.test]
exec:
  programs: any
  toolchains: [git]
  env: [CI]
  timeout: 10m
net:
  allow: [example.com, "*.example.org", "127.0.0.1:5432", "GET https://api.example.com/v1/"]
secrets:
  API_TOKEN: {hosts: [api.example.com]}
tools:
  send_email:
    args: {to: {one_of: [ops@example.com]}, subject: any, body: any, cc: {subset: [], optional: true}}
    max_calls: 3
    ask: true
  search: any
  ping: {args: {}, pin: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
  every:
    args:
      exact: {exact: é}
      one_of: {one_of: [1, true, null]}
      not_one_of: {not_one_of: [root]}
      contains: {contains: [a]}
      subset: {subset: [a, b]}
      range: {range: {min: 0, min_inclusive: false, max: 1.5, max_inclusive: true}}
      pattern: {pattern: "*@example.com"}
      all: {all: [{range: {min: 1}}, {not_one_of: [2]}]}
      any: {any: [{exact: 1}, {pattern: "a*"}]}
      paths: {paths: [/srv/data/]}
      programs: {programs: [/usr/bin/]}
      urls: {urls: ["https://example.com/v1/"]}
      "*": any
builtins:
  bash: {max_calls: 50}
  fetch: false
limits: {calls: 500, files_deleted: 20, bytes_written: 100MB, bytes_sent: 1MiB}
ask: [fs.delete]
`
