// Package spec describes a wrapped function. It is internal because only Writlet's
// own packages may say that a tool is built in.
package spec

import (
	"context"
	"encoding/json"

	"github.com/writlet/writlet/capability"
)

// A Tool describes a wrapped function.
type Tool struct {
	Description      string
	Schema           json.RawMessage
	Bulky, Sensitive []string
	VouchAt          []string
	Declared         []Declaration
	ReadOnly         bool

	// Server names the one that carries out the call. IsProxys says that this is a proxy's
	// own token's part in a call under another. An answer that waits is good only for the same two.
	Server   string
	IsProxys bool

	// Builtin, if set, allows a reserved name, and promises that the function has
	// no effect except through the guard. Given valid arguments, it says whether
	// those effects would be allowed, and does nothing.
	Builtin func(ctx context.Context, args []byte) error

	// Before may each refuse a call that the token allows, and After each replace its result.
	Before []func(ctx context.Context, args []byte) error
	After  []func(ctx context.Context, result []byte) ([]byte, error)
}

// A Declaration says that an argument names the targets of some effects.
type Declaration struct {
	Arg    string
	IsURL  bool
	Kinds  []capability.Kind
	Method string
}

// A Failure is an error that comes with output, which a model is shown and the
// log is not.
type Failure struct {
	Err    error
	Output string
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// An Unsent is why a proxy did not pass on a call that had begun, which is then refunded.
type Unsent struct{ Err error }

func (u *Unsent) Error() string { return u.Err.Error() }
func (u *Unsent) Unwrap() error { return u.Err }
