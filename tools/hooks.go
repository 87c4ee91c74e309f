package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/internal/spec"
)

// Before adds a check for what no rule can say, such as that an order is the
// caller's. It runs once the token has allowed a call, and before the call is
// approved or charged. It gets the function's arguments, decoded as In: the
// function's own type, a part of it, or [json.RawMessage].
//
// Any error refuses the call. It is logged as a denial, and the model is shown its
// text. Return a [*capability.Denial] to set the code and the argument.
//
// A check is not in the token, so [Tool.Check] and the replay of a log know nothing of it.
func Before[In any](check func(context.Context, In) error) Option {
	return func(t *spec.Tool) {
		t.Before = append(t.Before, func(ctx context.Context, args []byte) error {
			if check == nil {
				return errors.New("the function given to Before is nil")
			}
			var in In
			if err := json.Unmarshal(args, &in); err != nil {
				return argumentError{err}
			}
			return check(ctx, in)
		})
	}
}

// After adds a filter of the function's result, which it gets decoded as Out. What
// Out has no field for is dropped. The caller and the log get only what the filter
// returns, and no result if it fails; the call stays charged.
//
// The text of the function's own error is not filtered.
func After[Out any](filter func(context.Context, Out) (Out, error)) Option {
	return func(t *spec.Tool) {
		t.After = append(t.After, func(ctx context.Context, result []byte) ([]byte, error) {
			if filter == nil {
				return nil, errors.New("the function given to After is nil")
			}
			var out Out
			dec := json.NewDecoder(bytes.NewReader(result))
			dec.UseNumber() // so that a 64-bit id passes through a map unchanged
			if dec.Decode(&out) != nil {
				return nil, fmt.Errorf("it is not the %T that its filter takes", out) // the error would quote it
			}
			out, err := filter(ctx, out)
			if err != nil {
				return nil, err
			}
			return json.Marshal(out)
		})
	}
}

// Filtered reports whether the tool has an [After]. An adapter that keeps the
// function's result in a form of its own must then use what [Tool.Call] returns.
func (t *Tool) Filtered() bool { return len(t.spec.After) > 0 }

// A checkError is from a function given to [Before], and so may quote an argument.
type checkError struct{ error }

func (e checkError) Unwrap() error { return e.error }

func (t *Tool) runBefore(ctx context.Context, args []byte) error {
	for _, check := range t.spec.Before {
		err := check(ctx, args)
		if err == nil {
			continue
		}
		_, isDenial := errors.AsType[*capability.Denial](err)
		_, isFault := errors.AsType[argumentError](err)
		if isDenial || isFault {
			return err
		}
		return &capability.Denial{Code: capability.CodeRefused, Rule: err.Error(), Err: checkError{err}}
	}
	return nil
}

// runAfter filters any output, that of a function which failed too.
func (t *Tool) runAfter(ctx context.Context, out json.RawMessage, failure error) (json.RawMessage, error) {
	if len(out) == 0 {
		return out, failure
	}
	for _, filter := range t.spec.After {
		var err error
		if out, err = filter(ctx, out); err != nil {
			// Not wrapped: a denial within it would tell the caller that nothing was done.
			return nil, fmt.Errorf("%s ran, but its result is withheld: %v", t.Name(), err) //nolint:errorlint // see above
		}
	}
	return out, failure
}

// filteredAs returns a filtered result to a caller of the typed function.
func filteredAs[Out any](data json.RawMessage, failure error) (out Out, err error) {
	if len(data) > 0 {
		err = json.Unmarshal(data, &out)
	}
	return out, cmp.Or(failure, err)
}
