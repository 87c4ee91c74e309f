package mcptool_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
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
			return
		}
		fmt.Fprint(seen, line)
		var m scriptedMessage
		if json.Unmarshal([]byte(line), &m) == nil && m.ID != nil {
			m.handle(revision, line)
		}
	}
}

type scriptedMessage struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name, URI, Cursor string
		Arguments         struct {
			Path, Method string
			Params       json.RawMessage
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
		m.result(`{"protocolVersion":%q,"capabilities":{"tools":{},"resources":{},"prompts":{}},"instructions":%q}`, revision, file("instructions"))
	case m.Method == "tools/list" && m.Params.Cursor == "":
		m.result(`{"tools":[],"nextCursor":"rest"}`)
	case m.Method == "tools/list":
		m.result(`{"tools":[%s]}`, file("tools"))
	case m.Method == "resources/list":
		m.result(`{"resources":[{"name":"a","uri":"doc:public"},null,{"name":"b","uri":"doc:private"}]}`)
	case m.Method == "resources/read":
		m.result(`{"contents":[{"uri":%q,"text":"resource text"}],"cacheScope":"public","ttlMs":99}`, m.Params.URI)
	case m.Method == "prompts/list":
		m.result(`{"prompts":[{"name":"public"},{"name":"private"}]}`)
	case m.Method == "prompts/get":
		m.result(`{"description":"prompt text","messages":[]}`)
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
		m.fail(-32042, `{"elicitations":[{"mode":"url","url":"https://example.com/sign-in"}]}`)
	case "notify":
		fmt.Printf(`{"jsonrpc":"2.0","method":%q,"params":{"progressToken":%s,"progress":1}}`+"\n", args.Method, m.Params.Meta["progressToken"])
		m.text("notified")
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
