package strictjson

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A Node is a value in JSON that has been checked as a whole, so that taking it
// apart checks nothing again. The zero Node stands for an absent member.
type Node struct{ raw Value }

const space = " \t\r\n"

// Parse checks data. The result shares its memory.
func Parse(data []byte) (Node, error) {
	dec := newDecoder(data)
	defer dec.release()
	v, err := dec.ReadValue()
	if err != nil {
		return Node{}, plain(err)
	}
	end := int(dec.InputOffset())
	if rest := bytes.TrimLeft(data[end:], space); len(rest) > 0 {
		return Node{}, plain(&jsontext.SyntacticError{ByteOffset: int64(len(data) - len(rest)), Err: errors.New("more follows the value")})
	}
	return Node{data[end-len(v) : end : end]}, nil
}

var (
	errNotObject = errors.New("not a JSON object")
	errNotArray  = errors.New("not a JSON array")
)

// ParseObject is [Parse] and then [Node.Fields].
func ParseObject(data []byte) (Fields, error) {
	if Value(data).Kind() != '{' {
		return nil, errNotObject
	}
	n, err := Parse(data)
	if err != nil {
		return nil, err
	}
	return n.Fields()
}

// Value returns n as it is written, or nil if it is absent.
func (n Node) Value() Value { return n.raw }

// Absent reports whether n is the zero Node.
func (n Node) Absent() bool { return n.raw == nil }

// Text returns n if it is a string.
func (n Node) Text() (string, bool) {
	if n.raw.Kind() != '"' {
		return "", false
	}
	return string(unquoted(n.raw)), true
}

// Texts returns n if it is an array of strings.
func (n Node) Texts() ([]string, bool) {
	elements, ok := n.Elements()
	texts := make([]string, len(elements))
	for i := 0; ok && i < len(elements); i++ {
		texts[i], ok = elements[i].Text()
	}
	if !ok {
		return nil, false
	}
	return texts, true
}

// Elements returns n if it is an array.
func (n Node) Elements() ([]Node, bool) {
	if n.raw.Kind() != '[' {
		return nil, false
	}
	var elements []Node
	for v, rest := cut(n.raw[1:]); v != nil; v, rest = cut(rest) {
		elements = append(elements, Node{v})
	}
	return elements, true
}

// Fields returns n if it is an object.
func (n Node) Fields() (Fields, error) {
	if n.raw.Kind() != '{' {
		return nil, errNotObject
	}
	fields := make(Fields, 0, 16) // on the stack
	for name, rest := cut(n.raw[1:]); name != nil; name, rest = cut(rest) {
		var v Value
		v, rest = cut(rest)
		fields = append(fields, Field{unquoted(name), Node{v}})
	}
	return slices.Clone(fields), nil
}

// Fields are the members of an object, as they are written. Finding one takes a
// pass over them, which is quicker than a map for reading a fixed few.
type Fields []Field

// A Field is one member.
type Field struct {
	name []byte
	Node
}

// Name returns the member's name.
func (f Field) Name() string { return string(f.name) }

func (fs Fields) index(name string) int {
	for i := range fs {
		if string(fs[i].name) == name {
			return i
		}
	}
	return -1
}

// Get returns a member, or the zero Node.
func (fs Fields) Get(name string) Node {
	if i := fs.index(name); i >= 0 {
		return fs[i].Node
	}
	return Node{}
}

// Take is like Get, and removes the member.
func (fs *Fields) Take(name string) (n Node) {
	if i := fs.index(name); i >= 0 {
		n = (*fs)[i].Node
		*fs = slices.Delete(*fs, i, i+1)
	}
	return n
}

// Only returns an error if there is a member that is not listed.
func (fs Fields) Only(names ...string) error {
	for _, f := range fs {
		if !slices.Contains(names, string(f.name)) {
			return fmt.Errorf("unknown member %.64q", f.name)
		}
	}
	return nil
}

func unquoted(quoted Value) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // it has been checked
	return text
}

// cut returns the next name or value in the rest of a checked object or array, or
// nil at its closing bracket.
func cut(s []byte) (next Value, rest []byte) {
	for isGap(s[0]) {
		s = s[1:]
	}
	end := 0
	switch s[0] {
	case '}', ']':
		return nil, nil
	case '"':
		end = endOfString(s, 0)
	case '{', '[':
		end = endOfBrackets(s)
	default:
		for !isGap(s[end]) && s[end] != '}' && s[end] != ']' {
			end++
		}
	}
	return s[:end:end], s[end:]
}

func isGap(c byte) bool { return c == ',' || c == ':' || c <= ' ' }

// endOfString returns the place after the string that opens at start.
func endOfString(s []byte, start int) int {
	for i := start + 1; ; i++ {
		i += bytes.IndexByte(s[i:], '"')
		escapes := 0
		for s[i-1-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return i + 1
		}
	}
}

func endOfBrackets(s []byte) int {
	for i, depth := 0, 0; ; i++ {
		switch s[i] {
		case '"':
			i = endOfString(s, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
}
