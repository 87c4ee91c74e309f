package upstream

import (
	"encoding/json"
	"testing"

	"golang.org/x/net/http/httpguts"
)

// FuzzParamHeaders checks that no definition or argument makes a header that HTTP does not allow.
func FuzzParamHeaders(f *testing.F) {
	const tool = `{"inputSchema":{"properties":{"a":{"properties":{"b":{"x-mcp-header":"B"}}},"c":true}}}`
	f.Add(tool, `{"arguments":{"a":{"b":"x\r\ny"},"c":1}}`)
	f.Add(tool, `{"arguments":{"a":{"b":1e3}}}`)
	f.Fuzz(func(t *testing.T, tool, params string) {
		for name, values := range paramHeaders(json.RawMessage(tool), json.RawMessage(params)) {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(values[0]) {
				t.Fatalf("%q: %q", name, values)
			}
		}
	})
}
