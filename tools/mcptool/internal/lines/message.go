package lines

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/writlet/writlet/internal/strictjson"
)

// lenient lets through what only the strict reading of a client's message refuses.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Unmarshal reads what a server wrote. It is lenient, since a result may hold half
// a surrogate pair and still be of use.
func Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v, lenient) }

// Marshal encodes v on one line, and leaves the strings and numbers of raw JSON as they are spelt.
func Marshal(v any) ([]byte, error) {
	return json.Marshal(v, lenient, json.Deterministic(true), jsontext.PreserveRawStrings(true))
}

func invalid(why string) *jsonrpc.Error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: why}
}

func decode(l line, strict bool) (jsonrpc.Message, *jsonrpc.Error) {
	if l.tooLong {
		return nil, invalid(fmt.Sprintf("the message is larger than the limit of %d MiB", MaxMessage>>20))
	}
	var members strictjson.Members
	var err error
	if strict {
		members, err = strictjson.Object(l.text)
	} else {
		err = Unmarshal(l.text, &members)
	}
	var msg jsonrpc.Message
	if err == nil {
		msg, err = messageOf(members)
	}
	switch {
	case err == nil:
		return msg, nil
	case !jsontext.Value(l.text).IsValid(lenient):
		const why = "the line is not JSON, or is cut short; send it again, whole, as one line"
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: why}
	case l.text[0] != '{':
		return nil, invalid("a message is one JSON object; batches are not supported")
	}
	return nil, invalid(fmt.Sprintf("%.200s", err))
}

// messageOf gives a message the very id that it has among its members.
func messageOf(members strictjson.Members) (jsonrpc.Message, error) {
	if version, _ := strictjson.String(members["jsonrpc"]); version != "2.0" {
		return nil, errors.New(`a message needs "jsonrpc": "2.0"`)
	}
	id := exactID(members["id"])
	if !id.IsValid() && isGiven(members["id"]) {
		return nil, errors.New("an id is a string or a number")
	}
	if members["method"] != nil {
		method, ok := strictjson.String(members["method"])
		if !ok {
			return nil, errors.New("a method is a string")
		}
		return &jsonrpc.Request{ID: id, Method: method, Params: []byte(members["params"])}, nil
	}
	if !id.IsValid() {
		return nil, errors.New("a message needs a method or an id")
	}
	if n, ok := strictjson.Number(members["id"]); ok && n == math.Trunc(n) {
		id, _ = jsonrpc.MakeID(n) // some peers answer 7 with 7.0
	}
	response := &jsonrpc.Response{ID: id, Result: []byte(members["result"])}
	if !isGiven(members["error"]) {
		return response, nil
	}
	wire := new(jsonrpc.Error)
	response.Error = wire
	return response, Unmarshal(members["error"], wire)
}

func isGiven(v strictjson.Value) bool { return v != nil && v.Kind() != 'n' }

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

// cancelledBy returns the id of the request that msg cancels, if it does, and has msg name it as the SDK knows it.
func cancelledBy(msg *jsonrpc.Request) (id jsonrpc.ID) {
	if msg.Method == "notifications/cancelled" {
		params, _ := strictjson.Object(msg.Params)
		id = exactID(params["requestId"])
		msg.Params, _ = Marshal(map[string]any{"requestId": id.Raw()}) // a string, a number or null
	}
	return id
}

// A wireMessage is a message of any kind. The SDK's own cannot hold every id.
type wireMessage struct {
	Version string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id,omitzero"`
	Method  string         `json:"method,omitzero"`
	Params  jsontext.Value `json:"params,omitzero"`
	Result  jsontext.Value `json:"result,omitzero"`
	Error   jsontext.Value `json:"error,omitzero"`
}

func encode(msg jsonrpc.Message) (_ []byte, err error) {
	w := wireMessage{Version: "2.0"}
	switch msg := msg.(type) {
	case *jsonrpc.Request:
		w.Method, w.Params = msg.Method, jsontext.Value(msg.Params)
		if msg.IsCall() {
			w.ID = encodeID(msg.ID)
		}
	case *jsonrpc.Response:
		w.ID, w.Result = encodeID(msg.ID), jsontext.Value(msg.Result)
		if msg.Error != nil {
			w.Error, err = encodeError(msg.Error)
		}
	}
	if err != nil {
		return nil, err
	}
	return Marshal(w)
}

// encodeError has the SDK choose the code.
func encodeError(failure error) (jsontext.Value, error) {
	var w wireMessage
	data, err := jsonrpc.EncodeMessage(&jsonrpc.Response{Error: failure})
	if err == nil {
		err = Unmarshal(data, &w)
	}
	return w.Error, err
}

func encodeID(id jsonrpc.ID) []byte {
	name, _ := id.Raw().(string)
	if exact, isAlias := strings.CutPrefix(name, alias); isAlias {
		return []byte(exact)
	}
	data, _ := Marshal(id.Raw()) // a string, a number or null
	return data
}

var idAtEnd = regexp.MustCompile(`"id"\s*:\s*(-?\d+|"[^"\\]*")\s*(,\s*"(jsonrpc|method)"\s*:\s*"[^"\\]*"\s*)*}\s*$`)

// findID finds what it can in a bad line, so that whoever waits for it gets an
// error and does not wait for ever.
func findID(l line) (id jsonrpc.ID, isResponse bool) {
	dec := jsontext.NewDecoder(bytes.NewReader(l.text), lenient)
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
