package lines_test

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools/mcptool/internal/lines"
)

// exchange answers each call, and returns the requests that came through and the lines sent back.
func exchange(t *testing.T, open func(*strings.Reader, *bytes.Buffer) *lines.Conn, input string) (requests []*jsonrpc.Request, sent []string) {
	var out bytes.Buffer
	conn := open(strings.NewReader(input), &out)
	defer func() { _ = conn.Close() }()
	for {
		msg, err := conn.Read(t.Context())
		if err != nil {
			return requests, strings.FieldsFunc(out.String(), func(r rune) bool { return r == '\n' })
		}
		if req, ok := msg.(*jsonrpc.Request); ok {
			if requests = append(requests, req); req.IsCall() {
				if err := conn.Write(t.Context(), &jsonrpc.Response{ID: req.ID, Result: []byte("{}")}); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
}

func membersOf(line string) (members map[string]any) {
	dec := json.NewDecoder(strings.NewReader(strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))))
	dec.UseNumber()
	_ = dec.Decode(&members) // what is not an object has none
	return members
}

// FuzzLine puts any line before a good one, which must get through at either end.
// A server must take only an unambiguous request, and answer it under its own id.
func FuzzLine(f *testing.F) {
	f.Add(`{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{"name":"a"}}`)
	f.Add("\ufeff" + `{"jsonrpc":"2.0","id":"\u0000a","method":"a","Method":"b"}` + "\r")
	f.Add(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1.5}}`)
	f.Add(`{"jsonrpc":"2.0","id":1,"method":"a","params":{"x":1,"x":2}}`)
	f.Add(`{"jsonrpc":"2.0","id":1,"result":{"a":`)
	f.Add(`[{"jsonrpc":"2.0","id":1,"method":"a"}]`)
	toClient := func(in *strings.Reader, out *bytes.Buffer) *lines.Conn { return lines.ToClient(in, out) }
	toServer := func(in *strings.Reader, out *bytes.Buffer) *lines.Conn { return lines.ToServer(in, out) }
	f.Fuzz(func(t *testing.T, line string) {
		line = strings.ReplaceAll(line, "\n", " ")
		input := line + "\n" + `{"jsonrpc":"2.0","method":"last"}`
		if requests, _ := exchange(t, toServer, input); len(requests) == 0 || requests[len(requests)-1].Method != "last" {
			t.Fatal("a client lost the next line")
		}
		requests, sent := exchange(t, toClient, input)
		if len(requests) == 0 || len(requests) > 2 || requests[len(requests)-1].Method != "last" {
			t.Fatalf("a server took %d requests, and not the next line last", len(requests))
		}
		if len(sent) > 1 || len(sent) == 1 && membersOf(sent[0])["jsonrpc"] != "2.0" {
			t.Fatalf("answered %q", sent)
		}
		if len(requests) == 1 {
			return
		}
		asked := membersOf(line)
		if _, err := strictjson.Object([]byte(strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")))); err != nil || asked["method"] != requests[0].Method {
			t.Fatalf("took the method %q: %v", requests[0].Method, err)
		}
		if id := asked["id"]; id != nil && id != json.Number("-0") && (len(sent) == 0 || !reflect.DeepEqual(membersOf(sent[0])["id"], id)) {
			t.Fatalf("answered %q", sent)
		}
	})
}

// FuzzStrayOutput puts any output before an answer, on its line. Unless the output
// could itself be the start of a message, the answer must get through whole.
func FuzzStrayOutput(f *testing.F) {
	f.Add("Loading... ")
	f.Add("\x1b[2K{ 50%\r")
	f.Add(`{"level":"info","id":3}`)
	f.Fuzz(func(t *testing.T, output string) {
		if strings.Contains(output, "\n") || strings.Contains(output, "2.0") || strings.Count(output, "{") > 32 {
			return
		}
		const answer = `{"jsonrpc":"2.0","id":7,"result":{"a":"{"}}`
		conn := lines.ToServer(strings.NewReader(output+answer+"\n"), io.Discard)
		defer func() { _ = conn.Close() }()
		msg, err := conn.Read(t.Context())
		if response, _ := msg.(*jsonrpc.Response); response == nil || string(response.Result) != `{"a":"{"}` {
			t.Fatalf("got %v, %v", msg, err)
		}
	})
}
