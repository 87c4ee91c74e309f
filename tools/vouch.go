package tools

import (
	"strings"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools/internal/spec"
)

// VouchAt is for a function whose result is a framework's envelope. A token's paths to vouch by
// then start at the first of these places that the result has, or at the JSON in a string there.
//
// A place is the names of members, joined by dots, as in "content.text", and "" is the whole
// result. An array on the way stands for each of its elements.
func VouchAt(places ...string) Option {
	return func(t *spec.Tool) { t.VouchAt = places }
}

// dataIn returns the JSON in which a result may vouch for values.
func (t *Tool) dataIn(result []byte) [][]byte {
	if t.spec.VouchAt == nil {
		return [][]byte{result}
	}
	for _, place := range t.spec.VouchAt {
		if data := dataAt(result, place); data != nil {
			return data
		}
	}
	return nil
}

func dataAt(value strictjson.Value, place string) (data [][]byte) {
	if place == "" {
		if text, ok := strictjson.String(value); ok && strictjson.Value(text).IsValid() {
			return [][]byte{[]byte(text)}
		}
		return [][]byte{value}
	}
	elements := []strictjson.Value{value}
	if value.Kind() == '[' {
		elements, _ = strictjson.Array(value) // what is malformed vouches for nothing
	}
	name, rest, _ := strings.Cut(place, ".")
	for _, element := range elements {
		if members, _ := strictjson.Object(element); members[name] != nil {
			data = append(data, dataAt(members[name], rest)...)
		}
	}
	return data
}
