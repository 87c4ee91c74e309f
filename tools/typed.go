package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/writlet/writlet/internal/strictjson"
)

// A Func is a [Tool] made from a typed function, which can still be called as one.
type Func[In, Out any] struct {
	*Tool
	fn func(context.Context, In) (Out, error)
}

// Wrap guards an existing function. In must be a struct or map, or a pointer to
// one; the tool's schema is inferred from it, and its JSON members are the
// arguments that a token constrains.
func Wrap[In, Out any](
	g *Guard, name string, fn func(context.Context, In) (Out, error), options ...Option,
) Func[In, Out] {
	f := Func[In, Out]{newTool(g, name, fn != nil, options), fn}
	var inferred *jsonschema.Resolved
	if f.spec.Schema == nil {
		var err error
		if f.spec.Schema, inferred, err = inferSchema(reflect.TypeFor[In]()); err != nil {
			f.fail(fmt.Errorf("inferring its schema: %w", err))
		} else {
			f.fail(checkNames(inferred.Schema(), slices.Concat(f.spec.Sensitive, f.spec.Bulky)))
		}
	}
	f.prepare = func(args []byte) (run, error) {
		if err := validate(inferred, args); err != nil {
			return nil, err
		}
		return f.bind(args, new(Out))
	}
	return f
}

// Invoke calls the function with its own signature, if the token in ctx allows
// the JSON form of in. The function gets what that form decodes to, since that
// is what was checked: a field that JSON leaves out arrives as zero.
func (f Func[In, Out]) Invoke(ctx context.Context, in In) (out Out, err error) {
	args, err := argumentsOf(in)
	if err != nil {
		return out, f.invalid(err)
	}
	data, err := f.call(ctx, args, func(args []byte) (run, error) { return f.bind(args, &out) })
	if f.Filtered() {
		return filteredAs[Out](data, err)
	}
	return out, err
}

// argumentsOf takes a nil field for an argument that is left out.
func argumentsOf[In any](in In) ([]byte, error) {
	data, err := json.Marshal(in)
	if err != nil || string(data) == "null" {
		return nil, err
	}
	members, err := strictjson.Object(data)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(members, func(_ string, v strictjson.Value) bool { return v.Kind() == 'n' })
	return json.Marshal(members)
}

// bind decodes with encoding/json, whose rules the function's types were written for.
func (f Func[In, Out]) bind(args []byte, out *Out) (run, error) {
	var in In
	dec := json.NewDecoder(bytes.NewReader(args))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&in); err != nil {
		return nil, err
	}
	return func(ctx context.Context) (data json.RawMessage, err error) {
		if *out, err = f.fn(ctx, in); err != nil {
			return nil, err
		}
		if data, err = json.Marshal(*out); err != nil {
			return nil, fmt.Errorf("%s ran, but its result is not JSON: %w", f.Name(), err)
		}
		return data, nil
	}, nil
}

func inferSchema(in reflect.Type) (json.RawMessage, *jsonschema.Resolved, error) {
	for in.Kind() == reflect.Pointer {
		in = in.Elem()
	}
	if in.Kind() != reflect.Struct && in.Kind() != reflect.Map {
		return nil, nil, errors.New("its input must be a struct or a map, so that arguments have names")
	}
	schema, err := jsonschema.ForType(in, &jsonschema.ForOptions{TypeSchemas: encodedTypes})
	if err != nil {
		return nil, nil, err
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return nil, nil, err
	}
	data, err := json.Marshal(schema)
	return data, resolved, err
}

// checkNames catches a misspelt name, which would leave the argument in the log.
func checkNames(schema *jsonschema.Schema, names []string) error {
	for _, name := range names {
		if known := slices.Sorted(maps.Keys(schema.Properties)); len(known) > 0 && !hasName(known, name) {
			return fmt.Errorf("it has no argument %q to withhold, only %q", name, known)
		}
	}
	return nil
}

// encodedTypes are those that encoding/json does not write as their kind suggests.
var encodedTypes = map[reflect.Type]*jsonschema.Schema{
	reflect.TypeFor[json.RawMessage](): {},
	reflect.TypeFor[json.Number]():     {Type: "number"},
	reflect.TypeFor[[]byte]():          {Types: []string{"null", "string"}, ContentEncoding: "base64"},
}

func validate(schema *jsonschema.Resolved, args []byte) error {
	if schema == nil {
		return nil
	}
	var instance map[string]any
	if err := json.Unmarshal(args, &instance); err != nil {
		return err
	}
	// Models often write null for an argument that they mean to leave out.
	maps.DeleteFunc(instance, func(name string, value any) bool {
		s := schema.Schema()
		return value == nil && s.Properties[name] != nil && !slices.Contains(s.Required, name)
	})
	return schema.Validate(instance)
}
