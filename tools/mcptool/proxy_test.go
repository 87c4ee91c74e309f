package mcptool_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/mcptool"
)

var probe = sync.OnceValue(sandbox.Probe)

// A proxied is a site with the scripted server behind a proxy.
type proxied struct {
	*site
	mcptool.Proxy
	t    *testing.T
	self string

	mu      sync.Mutex
	notices string
}

func newProxied(t *testing.T, serverRevision string) *proxied {
	if runtime.GOOS != "linux" {
		t.Skip("commands need Linux")
	}
	if err := probe(); err != nil {
		testenv.Unavailable(t, err.Error())
	}
	self, err := os.Executable()
	must(t, err)
	p := &proxied{site: newSite(t), t: t, self: self}
	runner := exectool.New(p.site.Guard, exectool.Config{CacheDir: testenv.Dir(t)})
	t.Cleanup(func() { must(t, runner.Close()) })
	p.Proxy = mcptool.Proxy{
		Config: p.config, Pins: filepath.Join(p.State, "pins"), Name: "scripted",
		Command: func(ctx context.Context) *exectool.Cmd {
			return runner.Command(ctx, self, "scripted-server", serverRevision)
		},
		Notify: func(message string) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.notices += message + "\n"
		},
	}
	var definitions []string
	const names = "echo other read numbers crash freeze ignore huge garble fail link notify reach " +
		"work give print fetch dial roots/list writlet:bash"
	for name := range strings.FieldsSeq(names) {
		definitions = append(definitions, define(name, "As reviewed."))
	}
	p.offer(definitions...)
	p.put("instructions", "Be brief.")
	return p
}

func define(name, description string) string {
	return fmt.Sprintf(`{"name":%q,"description":%q,"inputSchema":{"type":"object","properties":{"id":{"maximum":9223372036854775807}}}}`, name, description)
}

func (p *proxied) put(name, content string) {
	testenv.Write(p.t, p.work, map[string]string{name: content})
}

func (p *proxied) offer(definitions ...string) { p.put("tools", strings.Join(definitions, ",")) }

// seen returns all that has reached the server.
func (p *proxied) seen() string { return file(filepath.Join(p.work, "seen")) }

func (p *proxied) told() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.notices
}

func (p *proxied) token(requests ...capability.Request) context.Context {
	return p.Context(append(requests, capability.Write("."), capability.Read(p.self), capability.Request{Exec: true, Toolchains: []string{}})...)
}

func (p *proxied) dial(revision string, requests ...capability.Request) *wire {
	return dial(p.token(requests...), p.t, p.Proxy, revision)
}

// onAllPairs runs a test for each revision of the server with each of the client.
func onAllPairs(t *testing.T, test func(t *testing.T, p *proxied, revision string)) {
	onBothRevisions(t, func(t *testing.T, server string) {
		onBothRevisions(t, func(t *testing.T, client string) { test(t, newProxied(t, server), client) })
	})
}

func TestProxyWire(t *testing.T) {
	onAllPairs(t, func(t *testing.T, p *proxied, revision string) {
		w := p.dial(revision, only("other", "to", "ops"), grant("echo", "numbers", "fail", "roots/list", "absent"))
		w.finished(w.greeting)
		contains(t, w.greeting, "Be brief.")
		lacks(t, w.greeting, "resources", "prompts")

		list := w.do("tools/list", "")
		w.finished(list)
		contains(t, list, define("echo", "As reviewed."), `"other"`)
		lacks(t, list, "crash", "roots/list", "bash", `"public"`)

		echoed := w.call("echo", `{"id":18446744073709551615,"price":1.10}`, `"note":"unchecked"`)
		w.finished(echoed)
		contains(t, p.seen(), `"arguments":{"id":18446744073709551615,"price":1.10}`)
		contains(t, w.call("numbers", "{}"), `{"id":18446744073709551615}`, `"novel":1.10`, `half \ud83d`)
		contains(t, w.call("fail", "{}"), `"code":-32602`, `"why":"own"`)

		for _, refused := range []string{w.call("other", `{"to":"all"}`), w.call("crash", "{}"), w.call("roots/list", "{}"), w.call("writlet:bash", "{}"), w.call("absent", "{}")} {
			w.finished(refused)
			contains(t, refused, isError)
		}
		lacks(t, p.seen(), "unchecked", `"other"`, "crash", "roots/list", "bash", "absent")
		contains(t, p.logged(), `"echo"`, `"crash"`)
	})
}

func TestProxyConfines(t *testing.T) {
	p := newProxied(t, stateful)
	outside := testenv.Dir(t)
	testenv.Write(t, outside, map[string]string{"file": "marker"})
	p.put(".env", "marker")
	read := func(w *wire, path string) string { return w.call("read", fmt.Sprintf(`{"path":%q}`, path)) }
	contains(t, read(p.dial(stateful, grant("read"), capability.Read(outside)), outside+"/file"), "marker")
	w := p.dial(stateful, grant("read"))
	contains(t, read(w, "instructions"), "Be brief.")
	lacks(t, read(w, outside+"/file")+read(w, ".env"), "marker")
}

func TestProxyWithPresentation(t *testing.T) {
	p := newProxied(t, stateful)
	w := p.dial(stateless, grant("echo", "read"))
	chain, key := p.Issue(only("echo", "to", "ops"), grant("other"))
	present := func(name, args string) string { return w.call(name, args, presentation(t, chain, key, name, args)) }
	lacks(t, present("echo", `{"to":"ops"}`), isError)
	contains(t, present("echo", `{"to":"all"}`), isError)
	contains(t, present("other", `{}`), isError)
	list := w.do("tools/list", "", presentation(t, chain, key, "writlet:permissions", ""))
	contains(t, list, `"echo"`)
	lacks(t, list, `"read"`, `"other"`)
	lacks(t, p.seen(), "aat_", mcptool.MetaKey, `"all"`, `"other"`)
}

func TestAPresentationDoesNotShedTheProxysLimits(t *testing.T) {
	p := newProxied(t, stateful)
	chain, key := p.Issue(grant("echo"))
	present := func(w *wire, args string) string {
		return w.call("echo", args, presentation(t, chain, key, "echo", args))
	}
	w := p.dial(stateless, grant("echo"), capability.Budget(capability.CallsTo("echo"), 1))
	lacks(t, present(w, `{"to":"first"}`), isError)
	contains(t, present(w, `{"to":"second"}`), isError, "used up")
	contains(t, present(p.dial(stateless, grant("echo"), ask("echo")), `{"to":"third"}`), "approv")
	contains(t, p.seen(), "first")
	lacks(t, p.seen(), "second", "third")
}

func TestProxyResourcesAndPrompts(t *testing.T) {
	onAllPairs(t, func(t *testing.T, p *proxied, revision string) {
		w := p.dial(revision, grant("echo"))
		contains(t, w.do("resources/read", `"uri":"doc:public"`), `"code":403`, "resources/read")
		contains(t, w.do("prompts/get", `"name":"public"`), `"code":403`)
		contains(t, w.do("completion/complete", completion), `"code":403`)
		contains(t, w.do("resources/list", ""), `"resources":[]`)
		contains(t, w.do("resources/templates/list", ""), `"resourceTemplates":[]`)
		contains(t, w.do("prompts/list", ""), `"prompts":[]`)
		lacks(t, p.seen(), "resources/", "prompts/", "completion/")

		w = p.dial(revision, only("resources/read", "uri", "doc:public"), only("prompts/get", "name", "public"))
		contains(t, w.greeting, "resources", "prompts")
		for _, c := range [][3]string{
			{"resources/list", "", `"resources":[{"name":"a","uri":"doc:public"}]`}, {"prompts/list", "", `"prompts":[{"name":"public"}]`},
			{"resources/read", `"uri":"doc:public"`, "resource text"}, {"prompts/get", `"name":"public"`, "prompt text"},
		} {
			got := w.do(c[0], c[1])
			w.finished(got)
			contains(t, got, c[2])
			lacks(t, got, `"cacheScope":"public"`)
		}
		contains(t, w.do("resources/read", `"uri":"doc:private"`), `"code":403`)
		lacks(t, p.seen(), "private")
	})
}

func TestServerReachesTheClientOnlyIfGranted(t *testing.T) {
	onAllPairs(t, func(t *testing.T, p *proxied, revision string) {
		requests := []struct{ method, params, answer string }{
			{"roots/list", `{}`, `{"roots":[{"uri":"file:///marker"}]}`},
			{"sampling/createMessage", `{"maxTokens":9,"messages":[{"role":"user","content":{"type":"text","text":"private words"}}]}`,
				`{"role":"assistant","model":"m","content":{"type":"text","text":"marker"}}`},
			{"elicitation/create", `{"message":"Name?","requestedSchema":{"type":"object","properties":{"a":{"type":"string"}}}}`, `{"action":"accept","content":{"a":"marker"}}`},
		}
		members := func(i int) string {
			return tool("reach", fmt.Sprintf(`{"method":%q,"params":%s}`, requests[i].method, requests[i].params))
		}
		w := p.dial(revision, grant("reach", "link"))
		for i, r := range requests {
			got := w.do("tools/call", members(i))
			lacks(t, got, `"method":"`)
			contains(t, got, "denied: "+r.method)
		}
		lacks(t, w.call("link", "{}"), "-32042")
		lacks(t, p.seen(), `"roots":`, `"sampling":`, `"elicitation":`)

		w = p.dial(revision, grant("reach", "link", "roots/list", "sampling/createMessage", "elicitation/create"))
		contains(t, p.seen(), `"roots":`, `"sampling":`, `"elicitation":`)
		for i, r := range requests {
			question := w.do("tools/call", members(i))
			contains(t, question, `"method":"`+r.method)
			got := w.answer(question, members(i), r.answer)
			w.finished(strings.ReplaceAll(got, `\"requestState`, ""))
			contains(t, got, "marker")
		}
		contains(t, w.call("link", "{}"), "sign-in")
	})
}

func TestProxyPassesOnProgressAndChanges(t *testing.T) {
	onAllPairs(t, func(t *testing.T, p *proxied, revision string) {
		heard := make(chan any, 8)
		session := connect(t, pipes(start(p.token(grant("notify")), t, p.Proxy)), revision, &mcp.ClientOptions{
			ToolListChangedHandler:      func(context.Context, *mcp.ToolListChangedRequest) { heard <- "changed" },
			ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { heard <- r.Params.ProgressToken },
		})
		for method, want := range map[string]string{"notifications/progress": "mine", "notifications/tools/list_changed": "changed"} {
			_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "notify", Arguments: map[string]string{"method": method}, Meta: mcp.Meta{"progressToken": "mine"}})
			must(t, err)
			eventually(t, "the client heard "+method, func() bool { return len(heard) > 0 })
			contains(t, fmt.Sprint(<-heard), want)
		}
		lacks(t, show(session.ListTools(t.Context(), nil)), "placeholder", "failed")
	})
}

func TestProxyBadLines(t *testing.T) {
	survivesBadLines(t, newProxied(t, stateful).dial(stateful, grant("echo")), "echo")
}

func TestProxyConcurrentCalls(t *testing.T) {
	p := newProxied(t, stateful)
	session := connect(t, pipes(start(p.token(grant("echo")), t, p.Proxy)), stateless, nil)
	var wg sync.WaitGroup
	for i := range 50 {
		wg.Go(func() {
			if got := call(t.Context(), session, "echo", fmt.Sprintf(`{"n":%d}`, i)); !strings.Contains(got, fmt.Sprintf(`{\"n\":%d}`, i)) {
				t.Errorf("call %d: %s", i, got)
			}
		})
	}
	wg.Wait()
}

func TestServersQuestionsAmongOtherCalls(t *testing.T) {
	p := newProxied(t, stateful)
	session := connect(t, pipes(start(p.token(grant("echo", "reach", "elicitation/create")), t, p.Proxy)), stateless, agreeing())
	var wg sync.WaitGroup
	for range 8 { // all may come through one call, which the SDK's client retries nine times
		wg.Go(func() { call(t.Context(), session, "echo", "{}") })
		wg.Go(func() {
			if got := call(t.Context(), session, "reach", `{"method":"elicitation/create","params":{"message":"Well?"}}`); !strings.Contains(got, "accept") {
				t.Error(got)
			}
		})
	}
	wg.Wait()
}

func TestServerThatFails(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		p := newProxied(t, revision)
		w := p.dial(revision, grant("echo", "crash", "huge", "garble", "ignore"))
		for name, want := range map[string]string{"crash": "exit status 3", "huge": "40 MiB", "garble": "not a JSON object"} {
			if testing.Short() && name == "huge" {
				continue // slow under the race detector
			}
			got := w.call(name, "{}")
			w.finished(got)
			contains(t, got, isError, want)
			lacks(t, w.call("echo", "{}"), isError)
		}
		contains(t, p.told(), "exit status 3")

		id := w.send("tools/call", tool("ignore", "{}"))
		eventually(t, "the call arrived", func() bool { return strings.Contains(p.seen(), `"ignore"`) })
		lacks(t, w.call("echo", "{}"), isError)
		w.cancel(id)
		eventually(t, "the server was told", func() bool { return strings.Contains(p.seen(), "notifications/cancelled") })
		lacks(t, w.call("echo", "{}")+w.rest(), isError, fmt.Sprintf(`"id":%d,`, id))
		if revision == stateless {
			lacks(t, p.seen(), `"ping"`)
		}
	})
}

func TestServerThatHangs(t *testing.T) {
	p := newProxied(t, stateful)
	p.Timeout = 3 * time.Second
	w := p.dial(stateless, grant("echo", "freeze", "ignore"))
	answers := func() bool { return !strings.Contains(w.call("echo", "{}"), isError) }
	eventually(t, "the server answered", answers)
	before := p.told() // on a loaded machine, it may have been too slow to start
	contains(t, w.call("ignore", "{}"), isError, "did not answer tools/call within 3s")
	eventually(t, "the server was probed", func() bool { return strings.Contains(p.seen(), `"ping"`) })
	if !answers() || p.told() != before {
		t.Fatalf("a server that was only slow was ended: %s", p.told())
	}

	contains(t, w.call("freeze", "{}"), isError, "did not answer")
	eventually(t, "the server was killed", func() bool { return strings.Contains(p.told(), "stopped answering") })
	eventually(t, "a new server answered", answers)
}

func TestServerThatCannotStart(t *testing.T) {
	p := newProxied(t, stateful)
	transport := mcptool.Stdio(strings.NewReader(""), new(strings.Builder))
	if err := p.Run(p.Context(grant("echo")), transport); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("with no grant to run it: %v", err)
	}
	scripted := p.Command
	as := func(args ...string) {
		p.Command = func(ctx context.Context) *exectool.Cmd {
			cmd := scripted(ctx)
			cmd.Args = args
			return cmd
		}
	}
	as("no-such-server")
	if err := p.Run(p.token(), transport); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("with no such program: %v", err)
	}
	as("sh", "-c", "exit 7")
	contains(t, p.dial(stateful).greeting, `"error"`, "exit status 7")
	p.Pins = ""
	contains(t, fmt.Sprint(p.Run(p.token(), transport)), "needs Pins, Name, either Command or Remote")
}
