package tools

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// An inference describes types as encoding/json reads and writes them. The one in package jsonschema
// goes by a type's kind, and so gives many types a schema that none of their values passes.
type inference struct {
	open map[reflect.Type]bool   // being described
	refs map[reflect.Type]string // those that hold themselves, by their name in defs
	defs map[string]*jsonschema.Schema
}

var errNoNames = errors.New("its input must be a struct or a map, and an object in JSON, so that arguments have names")

func inferSchema(in reflect.Type) (*jsonschema.Resolved, error) {
	for in.Kind() == reflect.Pointer {
		in = in.Elem()
	}
	isText := has[encoding.TextUnmarshaler](in) && !has[json.Unmarshaler](in)
	if in.Kind() != reflect.Struct && in.Kind() != reflect.Map || isText {
		return nil, errNoNames
	}
	n := inference{map[reflect.Type]bool{}, map[reflect.Type]string{}, map[string]*jsonschema.Schema{}}
	schema, err := n.byKind(in)
	if err != nil {
		return nil, err
	}
	schema.Type, schema.Types = "object", nil
	if len(n.defs) > 0 {
		schema.Defs = n.defs
	}
	resolved, err := schema.Resolve(nil)
	if err != nil || !has[json.Unmarshaler](in) || !has[json.Marshaler](in) {
		return resolved, err
	}
	// Most inputs with methods for JSON keep to their fields, and a model needs to be told of those.
	switch zero := writtenZero(in); {
	case zero == nil || validate(resolved, zero) == nil:
		return resolved, nil
	case zero[0] != '{':
		return nil, errNoNames
	}
	return (&jsonschema.Schema{Type: "object"}).Resolve(nil)
}

// writtenZero returns nil if t's method cannot write a zero value.
func writtenZero(t reflect.Type) []byte {
	defer func() { _ = recover() }()
	data, _ := json.Marshal(reflect.New(t).Interface())
	return data
}

func has[Method any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Method]())
}

// knownTypes have a JSON type that neither their kind nor their methods tell.
var knownTypes = map[reflect.Type]string{
	reflect.TypeFor[time.Time]():   "string",
	reflect.TypeFor[slog.Level]():  "string",
	reflect.TypeFor[big.Int]():     "integer",
	reflect.TypeFor[json.Number](): "number",
}

func (n inference) describe(t reflect.Type) (*jsonschema.Schema, error) {
	if n.open[t] && n.refs[t] == "" {
		n.refs[t] = "t" + strconv.Itoa(len(n.refs)+1) // a type's own name need not be unique, or fit in a URL
	}
	if n.refs[t] == "" {
		n.open[t] = t.Name() != "" || t.Kind() == reflect.Struct // every cycle has one of these
		schema, err := n.byMethods(t)
		delete(n.open, t)
		if err != nil || n.refs[t] == "" {
			return schema, err
		}
		n.defs[n.refs[t]] = schema
	}
	return &jsonschema.Schema{Ref: "#/$defs/" + n.refs[t]}, nil
}

func (n inference) byMethods(t reflect.Type) (*jsonschema.Schema, error) {
	switch {
	case knownTypes[t] != "":
		return &jsonschema.Schema{Type: knownTypes[t]}, nil
	case !has[json.Unmarshaler](t) && has[encoding.TextUnmarshaler](t):
		return &jsonschema.Schema{Type: "string"}, nil
	case !has[json.Unmarshaler](t):
		return n.byKind(t)
	case t.Kind() != reflect.Struct || has[json.Marshaler](t) || has[encoding.TextMarshaler](t):
		return new(jsonschema.Schema), nil // only its method knows
	}
	// It is written by its fields, but its method may take another form as well.
	schema, err := n.object(t)
	if err != nil {
		return new(jsonschema.Schema), nil //nolint:nilerr // its method need not use the field at fault
	}
	schema.Type = ""
	return schema, nil
}

func (n inference) byKind(t reflect.Type) (*jsonschema.Schema, error) {
	switch t.Kind() {
	case reflect.Struct:
		return n.object(t)
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
	default:
		return scalar(t)
	}
	if t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 &&
		!has[json.Marshaler](t.Elem()) && !has[encoding.TextMarshaler](t.Elem()) {
		return orNull(&jsonschema.Schema{Type: "string", ContentEncoding: "base64"}), nil
	}
	elem, err := n.describe(t.Elem())
	if err != nil {
		return nil, err
	}
	switch t.Kind() {
	case reflect.Pointer:
		return orNull(elem), nil
	case reflect.Slice:
		return orNull(&jsonschema.Schema{Type: "array", Items: elem}), nil
	case reflect.Array:
		return &jsonschema.Schema{Type: "array", Items: elem, MinItems: new(t.Len()), MaxItems: new(t.Len())}, nil
	}
	if key := reflect.Zero(t.Key()); key.Kind() != reflect.String && !key.CanInt() && !key.CanUint() &&
		!has[encoding.TextUnmarshaler](t.Key()) {
		return nil, fmt.Errorf("JSON cannot hold the keys of %v", t)
	}
	return orNull(&jsonschema.Schema{Type: "object", AdditionalProperties: elem}), nil
}

func scalar(t reflect.Type) (*jsonschema.Schema, error) {
	if t.Kind() == reflect.Interface {
		return new(jsonschema.Schema), nil
	}
	return jsonschema.ForType(t, nil)
}

func orNull(s *jsonschema.Schema) *jsonschema.Schema {
	if s.Ref != "" {
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "null"}, s}}
	}
	if s.Type != "" {
		s.Type, s.Types = "", []string{"null", s.Type}
	}
	return s
}

func (n inference) object(t reflect.Type) (*jsonschema.Schema, error) {
	schema := &jsonschema.Schema{
		Type: "object", Properties: map[string]*jsonschema.Schema{},
		AdditionalProperties: &jsonschema.Schema{Not: new(jsonschema.Schema)},
	}
	for _, f := range jsonFields(t) {
		property, err := n.describe(f.Type)
		if err != nil {
			return nil, fmt.Errorf("%v.%s: %w", t, f.Name, err)
		}
		omitsEmpty := slices.Contains(f.options, "omitempty")
		switch {
		case f.isQuoted() && f.Type.Kind() == reflect.Pointer:
			property = orNull(&jsonschema.Schema{Type: "string"})
		case f.isQuoted():
			property = &jsonschema.Schema{Type: "string"}
		case omitsEmpty && f.Type.Kind() == reflect.Map && property.Types != nil:
			property.Type, property.Types = "object", nil // it is never written as null
		}
		property.Description = f.Tag.Get("jsonschema")
		schema.Properties[f.name] = property
		schema.PropertyOrder = append(schema.PropertyOrder, f.name)
		if !omitsEmpty && !slices.Contains(f.options, "omitzero") && !f.behindPointer {
			schema.Required = append(schema.Required, f.name)
		}
	}
	return schema, nil
}
