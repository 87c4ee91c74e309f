package mcptool

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools/mcptool/internal/lines"
	"github.com/writlet/writlet/tools/mcptool/internal/upstream"
)

// A server may speak another revision than the client does, and clients refuse a whole
// message for one member that theirs does not allow. This file restates what differs.

// codeNoResource was the code for a missing resource, up to the stateless revision.
const codeNoResource = -32002

// unknownBlocks lists the types of content that came after a revision.
var unknownBlocks = map[string][]string{
	"2024-11-05": {"audio", "resource_link"},
	"2025-03-26": {"resource_link"},
}

// handshakeOf returns the revision that a client asked for in its handshake, or "".
func handshakeOf(req mcp.Request) string {
	session, _ := req.GetSession().(*mcp.ServerSession)
	if isStateless(req) || session == nil || session.InitializeParams() == nil {
		return ""
	}
	return session.InitializeParams().ProtocolVersion
}

// restateTool returns a definition as the client's revision allows it. Before the stateless one,
// an output had to be an object, and the schema of a property could not be true or false.
func restateTool(req mcp.Request, definition json.RawMessage) json.RawMessage {
	tool, err := objectOf(definition)
	if err != nil || isStateless(req) {
		return definition
	}
	changed := false
	kind, _ := strictjson.StringMember(tool["outputSchema"], "type")
	if tool["outputSchema"] != nil && kind != "object" {
		delete(tool, "outputSchema")
		changed = true
	}
	for _, name := range []string{"inputSchema", "outputSchema"} {
		if schema := withoutBooleans(tool[name]); schema != nil {
			tool[name] = schema
			changed = true
		}
	}
	if !changed {
		return definition // with its properties in their order
	}
	return encoded(tool)
}

// withoutBooleans returns nil for a schema that has none among its properties.
func withoutBooleans(raw json.RawMessage) json.RawMessage {
	equivalents := map[string]string{"true": `{}`, "false": `{"not":{}}`}
	schema, _ := objectOf(raw)
	properties, _ := objectOf(schema["properties"])
	changed := false
	for name, property := range properties {
		if object, ok := equivalents[string(property)]; ok {
			properties[name] = json.RawMessage(object)
			changed = true
		}
	}
	if !changed {
		return nil
	}
	schema["properties"] = encoded(properties)
	return encoded(schema)
}

// restateResult changes a server's result to what the client's revision allows.
func restateResult(method string, req mcp.Request, result upstream.Object) {
	unknown := unknownBlocks[handshakeOf(req)]
	if method == methodGetPrompt && unknown != nil {
		var messages []upstream.Object
		if lines.Unmarshal(result["messages"], &messages) == nil && !slices.ContainsFunc(messages, hasNoContent) {
			for _, message := range messages {
				message["content"] = restateBlock(message["content"], unknown)
			}
			result["messages"] = encoded(messages)
		}
	}
	if method != methodCallTool {
		return
	}
	structured := result["structuredContent"]
	if structured != nil && !isStateless(req) && strictjson.Value(structured).Kind() != '{' {
		delete(result, "structuredContent")
		if len(blocksOf(result)) == 0 {
			addText(result, string(structured))
		}
	}
	if unknown != nil {
		blocks := blocksOf(result)
		for i, block := range blocks {
			blocks[i] = restateBlock(block, unknown)
		}
		result["content"] = encoded(blocks)
		if len(blocks) == 0 && structured != nil { // those revisions read only the content
			addText(result, string(structured))
		}
	}
}

func hasNoContent(message upstream.Object) bool { return message["content"] == nil }

// restateBlock says in text what a block of an unknown type was.
func restateBlock(block json.RawMessage, unknown []string) json.RawMessage {
	kind, _ := strictjson.StringMember(block, "type")
	if !slices.Contains(unknown, kind) {
		return block
	}
	if uri, ok := strictjson.StringMember(block, "uri"); ok {
		name, _ := strictjson.StringMember(block, "name")
		return textBlock(fmt.Sprintf("A link to the resource %q: %s", name, uri))
	}
	return textBlock(fmt.Sprintf("(%s is left out, since this client's revision of MCP has none)", kind))
}

// restateError changes the code of a server's error, where the client would misread it.
func restateError(req mcp.Request, wire *jsonrpc.Error) error {
	switch wire.Code {
	case mcp.CodeHeaderMismatch, mcp.CodeMissingRequiredClientCapabilities, mcp.CodeUnsupportedProtocolVersion:
		return textOnly(wire) // it is about the proxy's request, and not the client's
	case codeNoResource:
		if isStateless(req) {
			return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: wire.Message, Data: wire.Data}
		}
	}
	return wire
}

func blocksOf(result upstream.Object) (blocks []json.RawMessage) {
	_ = lines.Unmarshal(result["content"], &blocks) // what is not a list has none
	return blocks
}

func addText(result upstream.Object, text string) {
	result["content"] = encoded(append(blocksOf(result), textBlock(text)))
}

func textBlock(text string) json.RawMessage {
	return encoded(map[string]string{"type": "text", "text": text})
}

// encoded is for strings and for parts of a message, which always encode.
func encoded(v any) json.RawMessage {
	data, _ := lines.Marshal(v)
	return data
}
