package mcptool_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool"
)

const (
	stateful  = "2025-11-25"
	stateless = "2026-07-28"
	audience  = "https://tools.example.com/mcp"
	// forever bounds a wait for something that must happen.
	forever = time.Minute
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "scripted-server" {
		runScripted(os.Args[2])
		return
	}
	os.Exit(m.Run())
}

func onBothRevisions(t *testing.T, test func(t *testing.T, revision string)) {
	for _, revision := range []string{stateful, stateless} {
		t.Run(revision, func(t *testing.T) { test(t, revision) })
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t testing.TB, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Fatalf("want %s in %.2000s", want, got)
		}
	}
}

func lacks(t testing.TB, got string, unwanted ...string) {
	t.Helper()
	for _, text := range unwanted {
		if strings.Contains(got, text) {
			t.Fatalf("want no %s in %.2000s", text, got)
		}
	}
}

func eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(forever); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

// A site is a guard that goes by an audience, with tools that count their calls.
type site struct {
	*guardtest.Host
	work          string
	config        mcptool.Config
	store         stumbling
	sent, stopped atomic.Int32
	waiting       atomic.Int32
}

func newSite(t *testing.T) *site {
	s := &site{work: testenv.Dir(t)}
	s.Host = guardtest.New(t, s.work)
	s.store.Store = s.Store
	verifier, err := delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{s.Issuer.Anchor()}, Store: &s.store, Audience: audience})
	must(t, err)
	s.Guard, err = tools.NewGuard(tools.Config{Verifier: verifier, Log: s.Log, Workspace: s.work, Hidden: []string{s.State}})
	must(t, err)
	s.config = mcptool.Config{Guard: s.Guard, Audience: audience, Elicit: delegation.GenerateKey()}
	return s
}

// server has "send", which echoes; "wait", which ends with its context; and
// "twice", which calls "send" twice.
func (s *site) server(t *testing.T) *mcp.Server {
	send := tools.WrapJSON(s.Guard, "send", func(_ context.Context, args json.RawMessage) (json.RawMessage, error) {
		s.sent.Add(1)
		return args, nil
	})
	wait := tools.WrapJSON(s.Guard, "wait", func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		s.waiting.Add(1)
		<-ctx.Done()
		s.stopped.Add(1)
		return nil, ctx.Err()
	}, tools.ReadOnly())
	twice := tools.WrapJSON(s.Guard, "twice", func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		if _, err := send.Call(ctx, []byte(`{"n":1}`)); err != nil {
			return nil, err
		}
		return send.Call(ctx, []byte(`{"n":2}`))
	})
	server, err := mcptool.NewServer(s.config, send, wait, twice)
	must(t, err)
	return server
}

func (s *site) logged() string {
	data, _ := json.Marshal(s.Records(provenance.Filter{}))
	return string(data)
}

func (s *site) wantSent(t *testing.T, want int32) {
	t.Helper()
	if got := s.sent.Load(); got != want {
		t.Fatalf("the tool ran %d times, want %d", got, want)
	}
}

func grant(names ...string) capability.Request {
	r := capability.Request{Tools: map[string]capability.Args{}}
	for _, name := range names {
		r.Tools[name] = capability.AnyArgs()
	}
	return r
}

func only(tool, arg, value string) capability.Request {
	return capability.Tool(tool, capability.Args{arg: capability.Exact(value)})
}

func ask(names ...string) capability.Request {
	return capability.Request{Limits: capability.Limits{Ask: names}}
}

// presentation returns the member of _meta that proves one call.
func presentation(t *testing.T, chain delegation.Chain, key *delegation.Key, tool, args string) string {
	data, err := delegation.Prove(chain, key, delegation.Invocation{Tool: tool, Args: []byte(args), Audience: audience})
	must(t, err)
	return fmt.Sprintf("%q:%s", mcptool.MetaKey, data)
}

type runner interface {
	Run(context.Context, mcp.Transport) error
}

// start runs a server on pipes, until the test ends.
func start(ctx context.Context, t *testing.T, server runner) (io.ReadCloser, io.WriteCloser) {
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	ctx, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	done.Go(func() {
		err := server.Run(ctx, mcptool.Stdio(serverIn, serverOut))
		_, _ = serverOut.CloseWithError(err), serverIn.CloseWithError(err)
	})
	t.Cleanup(func() { cancel(); done.Wait() })
	return clientIn, clientOut
}

// connect returns the Go SDK's client of a server.
func connect(t *testing.T, transport mcp.Transport, revision string, options *mcp.ClientOptions, middleware ...mcp.Middleware) *mcp.ClientSession {
	t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, options)
	client.AddSendingMiddleware(middleware...)
	session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	if got := session.InitializeResult().ProtocolVersion; got != revision {
		t.Fatalf("the revision is %s, want %s", got, revision)
	}
	return session
}

func pipes(in io.ReadCloser, out io.WriteCloser) mcp.Transport {
	return &mcp.IOTransport{Reader: in, Writer: out}
}

// call returns a result, or an error, as text.
func call(ctx context.Context, session *mcp.ClientSession, tool, args string) string {
	return show(session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)}))
}

func show(result any, err error) string {
	if err != nil {
		return "failed: " + err.Error()
	}
	data, _ := json.Marshal(result)
	return string(data)
}

// A wire is a client that writes and reads bare lines, so that no SDK hides a fault.
type wire struct {
	t        *testing.T
	revision string
	out      io.WriteCloser
	lines    chan string
	lastID   int
	greeting string
}

const clientCan = `{"elicitation":{"form":{},"url":{}},"sampling":{},"roots":{"listChanged":true}}`

func dial(ctx context.Context, t *testing.T, server runner, revision string) *wire {
	in, out := start(ctx, t, server)
	w := &wire{t: t, revision: revision, out: out, lines: make(chan string, 1024)}
	go func() {
		defer close(w.lines)
		for reader := bufio.NewReader(in); ; {
			line, err := reader.ReadString('\n')
			if err != nil {
				return
			}
			w.lines <- line
		}
	}()
	if revision == stateless {
		w.greeting = w.do("server/discover", "")
		return w
	}
	const client = `"clientInfo":{"name":"test","version":"1"},"capabilities":` + clientCan
	w.greeting = w.do("initialize", `"protocolVersion":"`+revision+`",`+client)
	w.write(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return w
}

func (w *wire) write(line string) {
	w.t.Helper()
	_, err := io.WriteString(w.out, line+"\n")
	must(w.t, err)
}

func (w *wire) read() string {
	w.t.Helper()
	select {
	case line, ok := <-w.lines:
		if !ok {
			w.t.Fatal("the server has ended")
		}
		return line
	case <-time.After(forever):
		w.t.Fatal("the server is silent")
		return ""
	}
}

// rest ends the input, and returns all that the server has yet to say.
func (w *wire) rest() (all string) {
	must(w.t, w.out.Close())
	for line := range w.lines {
		all += line
	}
	return all
}

// params joins members of params and of their _meta.
func (w *wire) params(members string, meta ...string) string {
	if w.revision == stateless {
		meta = append(meta, `"io.modelcontextprotocol/protocolVersion":"`+stateless+`","io.modelcontextprotocol/clientCapabilities":`+clientCan)
	}
	return "{" + strings.TrimPrefix(members+`,"_meta":{`+strings.Join(meta, ",")+"}", ",") + "}"
}

func (w *wire) send(method, members string, meta ...string) (id int) {
	w.t.Helper()
	w.lastID++
	w.write(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, w.lastID, method, w.params(members, meta...)))
	return w.lastID
}

// do sends a request, and returns the next line.
func (w *wire) do(method, members string, meta ...string) string {
	w.t.Helper()
	w.send(method, members, meta...)
	return w.read()
}

func tool(name, args string) string { return fmt.Sprintf(`"name":%q,"arguments":%s`, name, args) }

func (w *wire) call(name, args string, meta ...string) string {
	w.t.Helper()
	return w.do("tools/call", tool(name, args), meta...)
}

func (w *wire) cancel(id any) {
	w.write(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%v}}`, id))
}

// answer replies to the server's question, as the revision has it, and returns the next line.
func (w *wire) answer(question, members, result string, meta ...string) string {
	w.t.Helper()
	var asked struct {
		ID     json.RawMessage
		Result struct {
			RequestState  string
			InputRequests map[string]json.RawMessage
		}
	}
	must(w.t, json.Unmarshal([]byte(question), &asked))
	for key := range asked.Result.InputRequests {
		return w.do("tools/call", fmt.Sprintf(`%s,"requestState":%q,"inputResponses":{%q:%s}`, members, asked.Result.RequestState, key, result), meta...)
	}
	contains(w.t, question, `"method"`)
	w.write(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, asked.ID, result))
	return w.read()
}

// finished checks what the revision requires of a result, and what it forbids.
func (w *wire) finished(line string) {
	w.t.Helper()
	contains(w.t, line, `"result":{`)
	if lacks(w.t, line, ":null", "requestState"); w.revision == stateless {
		contains(w.t, line, `"resultType":"complete"`, `"io.modelcontextprotocol/serverInfo"`)
	} else {
		lacks(w.t, line, "resultType")
	}
}

const (
	yes     = `{"action":"accept","content":{"approve":true}}`
	isError = `"isError":true`
)
