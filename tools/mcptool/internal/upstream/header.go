package upstream

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools/mcptool/internal/lines"
)

// A property is as much of a schema as says which arguments are repeated in headers.
type property struct {
	Header     string                      `json:"x-mcp-header"`
	Properties map[string]strictjson.Value `json:"properties"`
}

// paramHeaders returns the Mcp-Param headers that a tool's definition asks of a call with
// these params. The SDK sets them only for calls that its own client makes.
func paramHeaders(tool, params json.RawMessage) http.Header {
	definition, _ := strictjson.Object(tool)
	call, _ := strictjson.Object(params)
	h := http.Header{}
	addParamHeaders(h, definition["inputSchema"], call["arguments"])
	return h
}

func addParamHeaders(h http.Header, schema, value strictjson.Value) {
	var p property
	if value == nil || lines.Unmarshal(schema, &p) != nil {
		return
	}
	if text, ok := headerValue(value); ok && httpguts.ValidHeaderFieldName(p.Header) {
		h.Set("Mcp-Param-"+p.Header, text)
	}
	members, _ := strictjson.Object(value) // what is not an object has none
	for name, inner := range p.Properties {
		addParamHeaders(h, inner, members[name])
	}
}

// headerValue reports false for a value that is not a string, a boolean or an integer.
func headerValue(v strictjson.Value) (string, bool) {
	const begin, end = "=?base64?", "?="
	if b, ok := strictjson.Bool(v); ok {
		return strconv.FormatBool(b), true
	}
	if n, ok := strictjson.Number(v); ok {
		return strconv.FormatInt(int64(n), 10), n == float64(int64(n))
	}
	s, ok := strictjson.String(v)
	unsafe := strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
	if unsafe || s != strings.TrimSpace(s) || strings.HasPrefix(s, begin) && strings.HasSuffix(s, end) {
		s = begin + base64.StdEncoding.EncodeToString([]byte(s)) + end
	}
	return s, ok
}
