package lines

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// maxBraces bounds the places in one line at which a message is looked for, since each may cost a reading of the rest.
const maxBraces = 64

// fromServers are the requests and notifications that only a server sends. Any
// other among its output is its log of what it was sent.
var fromServers = []string{
	"elicitation/create", "roots/list", "sampling/createMessage", "notifications/progress",
	"notifications/elicitation/complete", "notifications/subscriptions/acknowledged",
	"notifications/tools/list_changed", "notifications/resources/list_changed", "notifications/prompts/list_changed",
}

// amongOutput returns the message in a line that it shares with other output, such
// as a prompt or a progress bar, which has no line end of its own.
func amongOutput(l line) jsonrpc.Message {
	rest := l.text
	for range maxBraces {
		start := bytes.IndexByte(rest, '{')
		if start < 0 || l.tooLong {
			break
		}
		rest = rest[start:]
		value, err := jsontext.NewDecoder(bytes.NewBuffer(rest), lenient).ReadValue()
		if err != nil {
			rest = rest[1:]
			continue
		}
		msg, fault := decode(line{text: value}, false)
		req, isRequest := msg.(*jsonrpc.Request)
		if fault == nil && (!isRequest || slices.Contains(fromServers, req.Method)) {
			return msg
		}
		rest = rest[len(value):]
	}
	return nil
}

// responseEnd is how a response ends if its id comes last, as the TypeScript SDK has it.
var responseEnd = regexp.MustCompile(`}\s*,\s*"jsonrpc"\s*:\s*"2\.0"\s*,\s*"id"\s*:\s*(\d+)\s*}$`)

// endOfResponse returns the id of a response that other output has broken into, from its last piece.
func endOfResponse(l line) (id jsonrpc.ID, found bool) {
	const room = 128
	if bytes.Contains(l.text, []byte(`"method"`)) {
		return id, false // it may be a request that the server has logged
	}
	if m := responseEnd.FindSubmatch(l.text[max(len(l.text)-room, 0):]); m != nil {
		id = exactID(m[1])
	}
	return id, id.IsValid()
}
