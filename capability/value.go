package capability

import (
	"bytes"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/internal/urlrule"
)

// A value is one argument of a call.
type value struct {
	name   string
	text   string           // the argument, if it is a string
	raw    strictjson.Value // the argument, if it is anything else
	dir    bool             // text is the path of a folder
	facts  Facts            // of an effect on that path
	method string           // the call's "method" argument, for URL sets
	memo   *memo            // nil if reading the value again costs little

	isVouched func(Value) bool // nil unless the call has been told
	host      string           // of a URL that was found in a text
}

// A memo keeps each reading of a value, so that a thousand clauses do not each
// read a large argument anew.
type memo struct {
	canonical func() (string, bool)
	elements  func() (valueSet, bool)
	parts     func() (valueSet, bool)
	number    func() (float64, bool)
	request   func() (urlrule.Rule, bool)
}

func valueOf(raw strictjson.Value) value {
	if text, ok := strictjson.String(raw); ok {
		return value{text: text}
	}
	return value{raw: raw}
}

func (v value) size() int { return len(v.text) + len(v.raw) }

func (v value) memoized() value {
	const small = 256
	if v.size() > small {
		plain := v // with no memo, or each reading would call itself
		v.memo = &memo{
			canonical: sync.OnceValues(plain.canonical),
			elements:  sync.OnceValues(plain.elements),
			parts:     sync.OnceValues(plain.parts),
			number:    sync.OnceValues(plain.number),
			request:   sync.OnceValues(plain.request),
		}
	}
	return v
}

func (v value) isText() bool { return v.raw == nil }

// canonical returns the form by which values compare.
func (v value) canonical() (string, bool) {
	switch {
	case v.memo != nil:
		return v.memo.canonical()
	case v.isText():
		return strictjson.Quote(v.text)
	}
	form, err := strictjson.Canonical(v.raw)
	return string(form), err == nil
}

// elements returns the members of an array.
func (v value) elements() (valueSet, bool) {
	if v.memo != nil {
		return v.memo.elements()
	}
	set, err := decodeValueSet(v.raw)
	return set, err == nil
}

// parts returns the value and all that it holds at any depth, the names of members included.
func (v value) parts() (valueSet, bool) {
	if v.memo != nil {
		return v.memo.parts()
	}
	form, ok := v.canonical()
	if !ok || isScalar(form) {
		return valueSet{form}, ok
	}
	// Each part of a canonical form is canonical itself.
	parts := map[string]struct{}{}
	var starts []int // of the arrays and objects that are open
	decoder := jsontext.NewDecoder(bytes.NewBufferString(form))
	for end := 0; end < len(form); {
		start := end
		if form[start] == ',' || form[start] == ':' {
			start++
		}
		if _, err := decoder.ReadToken(); err != nil {
			return nil, false
		}
		end = int(decoder.InputOffset())
		switch form[start] {
		case '[', '{':
			starts = append(starts, start)
			continue
		case ']', '}':
			start = starts[len(starts)-1]
			starts = starts[:len(starts)-1]
		}
		parts[form[start:end]] = struct{}{}
	}
	return sortedKeys(parts), true
}

func (v value) number() (float64, bool) {
	if v.memo != nil {
		return v.memo.number()
	}
	return strictjson.Number(v.raw)
}

// request returns the narrowest rule that allows a URL.
func (v value) request() (urlrule.Rule, bool) {
	if v.memo != nil {
		return v.memo.request()
	}
	request, err := urlrule.Request(v.method, v.text)
	return request, err == nil
}
