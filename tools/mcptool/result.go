package mcptool

import (
	"encoding/json"
	"errors"
	"maps"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool/internal/lines"
	"github.com/writlet/writlet/tools/mcptool/internal/upstream"
)

// codeDenied is the JSON-RPC code for a refusal of anything but a tool call. It
// lies outside the range that the protocol reserves.
const codeDenied = 403

// A rawResult goes on the wire with its members as they are.
type rawResult struct {
	mcp.ResultBase
	members upstream.Object
}

// newRawResult returns a finished result for the revision that req speaks.
func newRawResult(method string, req mcp.Request, members upstream.Object) *rawResult {
	for _, name := range []string{"resultType", "inputRequests", "requestState", "ttlMs", "cacheScope"} {
		delete(members, name)
	}
	if isStateless(req) {
		members["resultType"] = json.RawMessage(`"complete"`)
		if method == methodListTools || method == methodReadResource {
			members["ttlMs"] = json.RawMessage("0")
			members["cacheScope"] = json.RawMessage(`"private"`)
		}
	}
	return &rawResult{members: members}
}

func (r *rawResult) MarshalJSON() ([]byte, error) {
	meta := map[string]any{}
	theirs, _ := objectOf(r.members["_meta"]) // one that is not an object is dropped
	for name, value := range theirs {
		if name != mcp.MetaKeyServerInfo { // to the client, the proxy is the server
			meta[name] = value
		}
	}
	maps.Copy(meta, r.Meta)
	all := maps.Clone(r.members)
	delete(all, "_meta")
	if len(meta) > 0 {
		all["_meta"] = encoded(meta)
	}
	return lines.Marshal(all)
}

// private keeps an answer that depends on a token out of shared caches.
var private = mcp.Cacheable{CacheScope: "private"}

func toolResult(req mcp.Request, content tools.Content, isError bool) *mcp.CallToolResult {
	result := new(mcp.CallToolResult)
	if isStateless(req) {
		// The revision requires this member, which only decoding can set from outside the SDK.
		_ = result.UnmarshalJSON([]byte(`{"resultType":"complete"}`))
	}
	result.Content = []mcp.Content{&mcp.TextContent{Text: content.Text}}
	for _, image := range content.Images {
		result.Content = append(result.Content, &mcp.ImageContent{MIMEType: image.MediaType, Data: image.Data})
	}
	result.IsError = isError
	return result
}

// failure answers with err, for a tool call in a form that the model gets to see.
func failure(method string, req mcp.Request, err error) (mcp.Result, error) {
	wire, isWire := errors.AsType[*jsonrpc.Error](err)
	denied := errors.Is(err, capability.ErrDenied)
	switch {
	case isWire && !denied:
		return nil, &jsonrpc.Error{Code: wire.Code, Message: err.Error(), Data: wire.Data}
	case method == methodCallTool:
		return toolResult(req, tools.ContentOf(nil, err), true), nil
	case denied:
		return nil, &jsonrpc.Error{Code: codeDenied, Message: err.Error()}
	default:
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}
	}
}

func invalidParams(why string) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: why}
}

// errReported has the log say that a tool failed, without repeating its output.
var errReported = errors.New("the tool reported an error")

func reportsError(result mcp.Result) bool {
	switch result := result.(type) {
	case *mcp.CallToolResult:
		return result != nil && result.IsError
	case *rawResult:
		return string(result.members["isError"]) == "true"
	}
	return false
}
