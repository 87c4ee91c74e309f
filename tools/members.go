package tools

import (
	"bytes"
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"
)

// members are those of a JSON object, in order: models tend to write arguments in their schema's order.
type members []member

type member struct {
	name  string
	value json.RawMessage
}

// membersOf reports false unless data is one valid object, with no repeated member.
func membersOf(data []byte) (ms members, ok bool) {
	if v := jsontext.Value(data); v.Kind() != '{' || !v.IsValid() {
		return nil, false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(data))
	_, _ = dec.ReadToken() // no read fails, since it is valid
	for dec.PeekKind() == '"' {
		token, _ := dec.ReadToken()
		name := token.String()
		value, _ := dec.ReadValue()
		ms = append(ms, member{name, bytes.Clone(value)})
	}
	return ms, true
}

func (ms members) get(name string) json.RawMessage {
	for _, m := range ms {
		if m.name == name {
			return m.value
		}
	}
	return nil
}

func (ms members) json() json.RawMessage {
	data := []byte{'{'}
	for i, m := range ms {
		if i > 0 {
			data = append(data, ',')
		}
		data, _ = jsontext.AppendQuote(data, m.name) // it was read as UTF-8
		data = append(append(data, ':'), m.value...)
	}
	return append(data, '}')
}
