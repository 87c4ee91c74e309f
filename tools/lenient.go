package tools

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/writlet/writlet/internal/strictjson"
)

var (
	wholeNumber = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(-?(?:0|[1-9]\d*))(?:\.0+)?$`) })
	truthValue  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(true|false)$`) })
)

// retyped takes "2" and 2.0 for an integer and "true" for a boolean, as many models write them.
// Anything else is left for the call to refuse.
func retyped(schema *jsonschema.Schema, args []byte) []byte {
	given, _ := membersOf(args)
	changed := false
	for i, m := range given {
		var form *regexp.Regexp
		switch property := schema.Properties[m.name]; {
		case property != nil && property.Type == "integer":
			form = wholeNumber()
		case property != nil && property.Type == "boolean":
			form = truthValue()
		default:
			continue
		}
		text, _ := strictjson.String(strictjson.Value(m.value))
		found := form.FindStringSubmatch(strings.ToLower(cmp.Or(text, string(m.value))))
		if found != nil && found[1] != string(m.value) {
			given[i].value = []byte(found[1])
			changed = true
		}
	}
	if !changed {
		return args
	}
	return given.json()
}

// malformed says, to a model, what is wrong with arguments that could not be parsed.
func malformed(args []byte, err error) error {
	text, isString := strictjson.String(args)
	switch inner := strictjson.Value(text); {
	case isString && inner.Kind() == '{' && !inner.IsValid():
		err = errors.New("they came as a string, and are cut short or malformed")
	case isString:
		err = errors.New("they came as a string")
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("they are cut short")
	}
	return fmt.Errorf("%w. Send the call again, with one JSON object of arguments", err)
}
