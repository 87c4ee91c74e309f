// Package strictjson reads JSON that no two parsers could read differently.
//
// Repeated members and invalid UTF-8 are errors at any depth, member names
// compare byte for byte, and numbers stay text until someone asks for them.
package strictjson

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Value is the text of one JSON value. It is nil for an absent member.
type Value = jsontext.Value

// Members are the members of a JSON object.
type Members map[string]Value

var (
	errNotObject = errors.New("not a JSON object")
	errNotArray  = errors.New("not a JSON array")
)

// Object splits a JSON object into its members, which share no memory with data.
func Object(data []byte) (Members, error) {
	if Value(data).Kind() != '{' {
		return nil, errNotObject
	}
	var m Members
	if err := json.Unmarshal(data, &m); err != nil {
		return nil, reword(err)
	}
	return m, nil
}

// Array splits a JSON array into its elements, which share no memory with data.
func Array(data []byte) ([]Value, error) {
	if Value(data).Kind() != '[' {
		return nil, errNotArray
	}
	var elements []Value
	if err := json.Unmarshal(data, &elements); err != nil {
		return nil, reword(err)
	}
	return elements, nil
}

func newDecoder(data []byte, options ...jsontext.Options) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(data), options...) // which reads a Buffer in place
}

// Decode fills v from data, and reports whether data had v's shape: no unknown
// member, and no null, which would pass for a member left out.
func Decode[T any](data []byte, v *T) bool {
	return !hasNull(data) && json.Unmarshal(data, v, json.RejectUnknownMembers(true)) == nil
}

func hasNull(data []byte) bool {
	if !bytes.Contains(data, []byte("null")) { // it has no other spelling
		return false
	}
	dec := newDecoder(data)
	for token, err := dec.ReadToken(); err == nil; token, err = dec.ReadToken() {
		if token.Kind() == 'n' {
			return true
		}
	}
	return false
}

// reword restates a parser's error without Go type names or the input itself.
func reword(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return errors.New("invalid JSON")
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("the JSON member %.64q is repeated", syntax.JSONPointer.LastToken())
	default:
		return fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
}

// Only returns an error if m has a member that is not listed.
func (m Members) Only(names ...string) error {
	var unknown []string
	for name := range m {
		if !slices.Contains(names, name) {
			unknown = append(unknown, name)
		}
	}
	if unknown != nil {
		return fmt.Errorf("unknown member %.64q", slices.Min(unknown))
	}
	return nil
}

// Take removes a member and returns it.
func (m Members) Take(name string) Value {
	v := m[name]
	delete(m, name)
	return v
}

// String returns v if it is a string.
func String(v Value) (string, bool) {
	if v.Kind() != '"' {
		return "", false
	}
	s, err := jsontext.AppendUnquote(nil, bytes.TrimSpace(v))
	return string(s), err == nil
}

// StringMember finds one string member of an object, and reads no further. It
// vouches for nothing else in data.
func StringMember(data []byte, name string) (string, bool) {
	dec := newDecoder(data, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '{' {
		return "", false
	}
	for dec.PeekKind() == '"' {
		key, err := dec.ReadToken()
		found := err == nil && key.String() == name
		v, err := dec.ReadValue()
		if found || err != nil {
			return String(v)
		}
	}
	return "", false
}

// Strings returns v if it is an array of strings.
func Strings(v Value) ([]string, bool) {
	var texts []string
	if v.Kind() != '[' || !Decode(v, &texts) {
		return nil, false
	}
	return texts, true
}

// Bool returns v if it is true or false.
func Bool(v Value) (value, ok bool) {
	return v.Kind() == 't', v.Kind() == 't' || v.Kind() == 'f'
}

// MaxInteger is the largest integer that every JSON parser reads exactly.
const MaxInteger = 1<<53 - 1

// Integer returns v if it is written with no fraction or exponent and is no
// further from zero than MaxInteger.
func Integer(v Value) (int64, bool) {
	n, err := strconv.ParseInt(string(v), 10, 64)
	return n, err == nil && -MaxInteger <= n && n <= MaxInteger
}

// Quote returns s as a JSON string in RFC 8785 form. It reports false if s is
// not UTF-8, in which case the bad bytes have been replaced.
func Quote(s string) (string, bool) {
	quoted, err := jsontext.AppendQuote(nil, s)
	return string(quoted), err == nil
}

// Marshal encodes v in RFC 8785 form.
func Marshal(v any) (Value, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return Canonical(data)
}
