package scripted

import (
	"cmp"
	"encoding/json"
	"slices"
)

// A request has the members, of any of the three APIs, that a script depends on.
type request struct {
	Messages, Input []message
	Tools           []struct {
		definition
		Function definition
	}
}

type definition struct {
	Name        string
	Parameters  json.RawMessage
	InputSchema json.RawMessage `json:"input_schema"`
}

func (r request) schemas() map[string]json.RawMessage {
	schemas := map[string]json.RawMessage{}
	for _, t := range r.Tools {
		// Each API has its own member for the schema, and leaves the others empty.
		schemas[cmp.Or(t.Name, t.Function.Name)] = slices.Concat(t.Parameters, t.InputSchema, t.Function.Parameters)
	}
	return schemas
}

type message struct {
	Type, Role      string
	Content, Output content
	ToolCallID      string `json:"tool_call_id"`
	CallID          string `json:"call_id"`
}

func (m message) results() map[string]Result {
	switch {
	case m.Role == "tool":
		return map[string]Result{m.ToolCallID: {Text: m.Content.text()}}
	case m.Type == "function_call_output":
		return map[string]Result{m.CallID: {Text: m.Output.text()}}
	}
	results := map[string]Result{}
	for _, b := range m.Content {
		if b.Type == "tool_result" {
			results[b.ToolUseID] = Result{b.Content.text(), b.IsError}
		}
	}
	return results
}

// content is a string, or a list of blocks.
type content []block

type block struct {
	Type, Text string
	ToolUseID  string `json:"tool_use_id"`
	IsError    bool   `json:"is_error"`
	Content    content
}

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]block)(c))
	}
	*c = content{{Type: "text"}}
	return json.Unmarshal(data, &(*c)[0].Text)
}

// text names any image, since it has no words.
func (c content) text() (text string) {
	for _, b := range c {
		if text += b.Text; b.Type == "image" {
			text += "(image)"
		}
	}
	return text
}

type object = map[string]any

func each(at position, calls []Call, render func(id string, call Call) object) (rendered []object) {
	for i, call := range calls {
		at.call = i
		rendered = append(rendered, render(at.String(), call))
	}
	return rendered
}

func messagesReply(at position, calls []Call, text string) object {
	blocks, reason := each(at, calls, func(id string, c Call) object {
		return object{"type": "tool_use", "id": id, "name": c.Name, "input": json.RawMessage(c.Args)}
	}), "tool_use"
	if calls == nil {
		blocks, reason = []object{{"type": "text", "text": text}}, "end_turn"
	}
	return object{
		"id": "msg_" + at.String(), "type": "message", "role": "assistant", "content": blocks, "stop_reason": reason,
	}
}

func chatReply(at position, calls []Call, text string) object {
	message, reason := object{"role": "assistant", "content": text}, "stop"
	if calls != nil {
		message, reason = object{"role": "assistant", "tool_calls": each(at, calls, func(id string, c Call) object {
			return object{"type": "function", "id": id, "function": object{"name": c.Name, "arguments": c.Args}}
		})}, "tool_calls"
	}
	choice := object{"message": message, "finish_reason": reason}
	return object{"id": "chat_" + at.String(), "object": "chat.completion", "choices": []object{choice}}
}

func responsesReply(at position, calls []Call, text string) object {
	output := each(at, calls, func(id string, c Call) object {
		return object{"type": "function_call", "call_id": id, "name": c.Name, "arguments": c.Args}
	})
	if calls == nil {
		content := []object{{"type": "output_text", "text": text}}
		output = []object{{"type": "message", "role": "assistant", "content": content}}
	}
	return object{"id": "resp_" + at.String(), "object": "response", "status": "completed", "output": output}
}
