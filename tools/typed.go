package tools

import (
	"bytes"
	"context"
	"encoding/json"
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
//
// The schema admits what encoding/json writes for In. As for any tool, arguments with a repeated
// name, or names that differ only in case, are refused.
func Wrap[In, Out any](
	g *Guard, name string, fn func(context.Context, In) (Out, error), options ...Option,
) Func[In, Out] {
	f := Func[In, Out]{newTool(g, name, fn != nil, options), fn}
	var inferred *jsonschema.Resolved
	if f.spec.Schema == nil {
		var err error
		if inferred, err = f.infer(reflect.TypeFor[In]()); err != nil {
			f.fail(err)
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

func (t *Tool) infer(in reflect.Type) (*jsonschema.Resolved, error) {
	inferred, err := inferSchema(in)
	if err == nil {
		t.spec.Schema, err = json.Marshal(inferred.Schema())
	}
	if err != nil {
		return nil, fmt.Errorf("inferring its schema: %w", err)
	}
	if t.spec.Builtin != nil {
		t.lenient = inferred.Schema()
	}
	return inferred, checkNames(inferred.Schema(), slices.Concat(t.spec.Sensitive, t.spec.Bulky))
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

// checkNames catches a misspelt name, which would leave the argument in the log.
func checkNames(schema *jsonschema.Schema, names []string) error {
	for _, name := range names {
		if known := slices.Sorted(maps.Keys(schema.Properties)); len(known) > 0 && !hasName(known, name) {
			return fmt.Errorf("it has no argument %q to withhold, only %q", name, known)
		}
	}
	return nil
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
