package lines

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/writlet/writlet/internal/strictjson"
)

// lenient lets through what only the strict reading of a client's message refuses.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func invalid(why string) *jsonrpc.Error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: why}
}

func decode(l line, strict bool) (jsonrpc.Message, *jsonrpc.Error) {
	if l.tooLong {
		return nil, invalid(fmt.Sprintf("the message is larger than the limit of %d MiB", MaxMessage>>20))
	}
	if !jsontext.Value(l.text).IsValid(lenient...) {
		const why = "the line is not JSON; send one message a line"
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: why}
	}
	if l.text[0] != '{' {
		return nil, invalid("a message is one JSON object; batches are not supported")
	}
	msg, err := jsonrpc.DecodeMessage(l.text)
	if err == nil && strict {
		err = keepID(msg, l.text)
	}
	if err != nil {
		return nil, invalid(fmt.Sprintf("%.200s", err))
	}
	return msg, nil
}

// alias begins a string id that stands for the JSON after it. The SDK reads
// numbers as floats, and would answer a 64-bit id under another.
const alias = "\x00"

func exactID(raw strictjson.Value) jsonrpc.ID {
	var value any
	if n, ok := strictjson.Integer(raw); ok {
		value = float64(n)
	} else if s, ok := strictjson.String(raw); ok && !strings.HasPrefix(s, alias) {
		value = s
	} else if ok || raw.Kind() == '0' && raw.IsValid() {
		value = alias + string(raw)
	}
	id, _ := jsonrpc.MakeID(value) // each of those types is good
	return id
}

// keepID reads text strictly, and gives msg the very id that it has there.
func keepID(msg jsonrpc.Message, text []byte) error {
	members, err := strictjson.Object(text)
	req, isRequest := msg.(*jsonrpc.Request)
	if err != nil || !isRequest {
		return err
	}
	req.ID = exactID(members["id"])
	if req.Method == "notifications/cancelled" {
		params, _ := strictjson.Object(req.Params)
		req.Params, err = json.Marshal(map[string]any{"requestId": exactID(params["requestId"]).Raw()})
	}
	return err
}

func encode(msg jsonrpc.Message) ([]byte, error) {
	response, isResponse := msg.(*jsonrpc.Response)
	if !isResponse {
		return jsonrpc.EncodeMessage(msg)
	}
	id, err := encodeID(response.ID)
	if err != nil {
		return nil, err
	}
	// The SDK encodes all but the id, which may be one that it cannot hold.
	rest, err := jsonrpc.EncodeMessage(&jsonrpc.Response{Result: response.Result, Error: response.Error})
	return fmt.Appendf(nil, `{"id":%s,%s`, id, bytes.TrimPrefix(rest, []byte("{"))), err
}

func encodeID(id jsonrpc.ID) ([]byte, error) {
	name, _ := id.Raw().(string)
	if exact, isAlias := strings.CutPrefix(name, alias); isAlias {
		return []byte(exact), nil
	}
	return json.Marshal(id.Raw())
}

var idAtEnd = regexp.MustCompile(`"id"\s*:\s*(-?\d+|"[^"\\]*")\s*(,\s*"(jsonrpc|method)"\s*:\s*"[^"\\]*"\s*)*}\s*$`)

// findID finds what it can in a bad line, so that whoever waits for it gets an
// error and does not wait for ever.
func findID(l line) (id jsonrpc.ID, isResponse bool) {
	dec := jsontext.NewDecoder(bytes.NewReader(l.text), lenient...)
	if start, err := dec.ReadToken(); err != nil || start.Kind() != '{' {
		return id, false
	}
	for dec.PeekKind() == '"' {
		token, err := dec.ReadToken()
		if err != nil {
			break
		}
		name := token.String()
		isResponse = isResponse || name == "result" || name == "error"
		if value, err := dec.ReadValue(); err == nil && name == "id" {
			id = exactID(value)
		}
	}
	if found := idAtEnd.FindSubmatch(l.tail); found != nil && !id.IsValid() {
		id = exactID(found[1])
	}
	return id, isResponse
}
