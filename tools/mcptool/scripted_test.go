package mcptool_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// runScripted is the server behind the proxy. It runs in the sandbox, takes its
// tools and instructions from files in the workspace, and appends all that it
// reads to "seen" there.
func runScripted(revision string) {
	fmt.Println("starting up, on standard output as many servers do")
	seen, err := os.OpenFile("seen", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		panic(err)
	}
	for in := bufio.NewReader(os.Stdin); ; {
		line, err := in.ReadString('\n')
		if err != nil {
			linger(seen)
			return
		}
		fmt.Fprint(seen, line)
		var m scriptedMessage
		if json.Unmarshal([]byte(line), &m) == nil && m.ID != nil {
			m.handle(revision, line)
		}
	}
}

// linger ignores the end of input and SIGTERM, if the workspace says to, and notes each.
func linger(seen *os.File) {
	if file("linger") != "yes" {
		return
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	fmt.Fprintln(seen, "end of input")
	for s := range signals {
		fmt.Fprintln(seen, s)
	}
}

// listener is the id of the subscriptions/listen that is open, if one is.
var listener json.RawMessage

type scriptedMessage struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name, URI string
		Cursor    *string
		Arguments struct {
			Path, Method, Text string
			Params, Result     json.RawMessage
		}
		InputResponses json.RawMessage
		Meta           map[string]json.RawMessage `json:"_meta"`
	}
}

func (m scriptedMessage) result(format string, args ...any) {
	fmt.Printf(`{"result":`+format+`,"jsonrpc":"2.0","id":%s}`+"\n", append(args, m.ID)...)
}

func (m scriptedMessage) text(text string) {
	quoted, _ := json.Marshal(text)
	m.result(`{"content":[{"type":"text","text":%s}]}`, quoted)
}

func (m scriptedMessage) fail(code int, data string) {
	fmt.Printf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":"scripted","data":%s}}`+"\n", m.ID, code, data)
}

const resourceLink = `{"type":"resource_link","name":"notes","uri":"doc:notes"}`

func notify(method, params string) {
	fmt.Printf(`{"jsonrpc":"2.0","method":%q,"params":%s}`+"\n", method, params)
}

// page returns what the file "pages" has for the request: under its method and, if it has one, its cursor.
func (m scriptedMessage) page() string {
	var pages map[string]json.RawMessage
	_ = json.Unmarshal([]byte(file("pages")), &pages) // most tests have none
	if m.Params.Cursor != nil {
		return string(pages[m.Method+"@"+*m.Params.Cursor])
	}
	return string(pages[m.Method])
}

// work reports progress, if that is wanted, until the file "done" appears.
func (m scriptedMessage) work() {
	for step := 1; file("done") != "yes"; step++ {
		if token := m.Params.Meta["progressToken"]; token != nil {
			notify("notifications/progress", fmt.Sprintf(`{"progressToken":%s,"progress":%d}`, token, step))
		}
		time.Sleep(20 * time.Millisecond)
	}
	m.text("worked")
}

// fetch fails as servers often do, without saying what the proxy told it.
func (m scriptedMessage) fetch(url string, transport http.RoundTripper) {
	why := "the request failed"
	if resp, err := (&http.Client{Transport: transport}).Get(url); err != nil {
		why = err.Error()
	} else {
		_ = resp.Body.Close()
	}
	m.result(`{"isError":true,"content":[{"type":"text","text":%q}]}`, why)
}

func file(name string) string {
	data, err := os.ReadFile(name)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

func (m scriptedMessage) handle(revision, line string) {
	switch isStateless := m.Params.Meta["io.modelcontextprotocol/protocolVersion"] != nil; {
	case m.Method == "": // an answer, under the id of the call that asked
		m.text(line)
	case isStateless != (revision == stateless):
		m.fail(-32601, "null")
	case m.Method == "initialize", m.Method == "server/discover":
		m.result(`{"protocolVersion":%[1]q,"supportedVersions":[%[1]q],"instructions":%[2]q,`+
			`"capabilities":{"tools":{"listChanged":true},"resources":{},"prompts":{}}}`, revision, file("instructions"))
	case m.Method == "subscriptions/listen":
		listener = m.ID
		notify("notifications/subscriptions/acknowledged", "{}")
	case m.page() != "":
		m.result("%s", m.page())
	case m.Method == "tools/list" && m.Params.Cursor == nil:
		m.result(`{"tools":[],"nextCursor":"rest"}`)
	case m.Method == "tools/list":
		m.result(`{"tools":[%s]}`, file("tools"))
	case m.Method == "resources/list":
		m.result(`{"resources":[{"name":"a","uri":"doc:public"},null,{"name":"b","uri":"doc:private"}]}`)
	case m.Method == "resources/read" && m.Params.URI == "doc:gone":
		m.fail(-32002, "{}")
	case m.Method == "resources/read":
		m.result(`{"contents":[{"uri":%q,"text":"resource text"}],"cacheScope":"public","ttlMs":99}`, m.Params.URI)
	case m.Method == "prompts/list":
		m.result(`{"prompts":[{"name":"public"},{"name":"private"}]}`)
	case m.Method == "prompts/get":
		m.result(`{"description":"prompt text","messages":[{"role":"user","content":%s}]}`, resourceLink)
	case m.Method == "tools/call":
		m.call(revision, line)
	default:
		m.fail(-32601, "null")
	}
}

func (m scriptedMessage) call(revision, line string) {
	switch args := m.Params.Arguments; m.Params.Name {
	case "read":
		m.text(file(args.Path))
	case "numbers":
		m.result(`{"content":[{"type":"text","text":"half \ud83d"}],"structuredContent":{"id":18446744073709551615},"novel":1.10}`)
	case "crash":
		os.Exit(3)
	case "freeze":
		time.Sleep(time.Hour)
	case "ignore":
	case "huge":
		m.text(strings.Repeat("x", 41<<20))
	case "garble":
		m.result("[]")
	case "fail":
		m.fail(-32602, `{"why":"own"}`)
	case "link":
		if file("done") == "yes" {
			m.text("signed in")
			return
		}
		m.fail(-32042, `{"elicitations":[{"mode":"url","elicitationId":"e1","url":"https://example.com/sign-in"}]}`)
	case "notify":
		if revision == stateful || listener != nil || args.Method == "notifications/progress" {
			const params = `{"progressToken":%s,"progress":1,"elicitationId":"e1"}`
			notify(args.Method, fmt.Sprintf(params, m.Params.Meta["progressToken"]))
		}
		m.text("notified")
	case "work":
		go m.work()
	case "give":
		m.result("%s", args.Result)
	case "print": // Text stands for all that is written, with ID for the request's id
		fmt.Print(strings.ReplaceAll(args.Text, "ID", string(m.ID)))
	case "fetch":
		m.fetch(args.Path, http.DefaultTransport)
	case "dial":
		m.fetch(args.Path, new(http.Transport))
	case "reach":
		switch {
		case m.Params.InputResponses != nil:
			m.text(line)
		case revision == stateless:
			m.result(`{"resultType":"input_required","requestState":"theirs","inputRequests":{"q":{"method":%q,"params":%s}}}`, args.Method, args.Params)
		default:
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`+"\n", m.ID, args.Method, args.Params)
		}
	default:
		m.text(line)
	}
}
