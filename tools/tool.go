package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
)

// A Tool is a function that a model can call, and that runs only when the token
// in the context allows it. It belongs to no framework: a name, a description,
// a JSON Schema and a call on raw JSON. It is safe for concurrent use if its
// function is.
//
// The function is gated, not confined. Once it runs, it has this process's rights.
type Tool struct {
	guard       *Guard
	name        string
	description string
	schema      json.RawMessage
	bulky       []string
	sensitive   []string
	declared    []declaration
	err         error

	// prepare reads the arguments without acting on them.
	prepare func(args []byte) (run, error)
}

type run func(context.Context) (json.RawMessage, error)

// An Option describes a wrapped function.
type Option func(*Tool)

// Describe sets the text that tells a model what the tool is for.
func Describe(text string) Option { return func(t *Tool) { t.description = text } }

// Schema sets the JSON Schema that a model is shown for the arguments.
func Schema(schema json.RawMessage) Option {
	return func(t *Tool) { t.schema = bytes.Clone(schema) }
}

// Sensitive has the named arguments logged as an HMAC, whose key is not in the log.
func Sensitive(args ...string) Option {
	return func(t *Tool) { t.sensitive = append(t.sensitive, args...) }
}

// Bulky has the named arguments, such as a file's content, logged as a digest and size.
func Bulky(args ...string) Option { return func(t *Tool) { t.bulky = append(t.bulky, args...) } }

// WrapJSON guards a function on raw JSON. It gets the bytes that were checked,
// so that a 64-bit id arrives unchanged; only a [PathArg] is rewritten.
func WrapJSON(g *Guard, name string, fn func(context.Context, json.RawMessage) (json.RawMessage, error), options ...Option) *Tool {
	t := newTool(g, name, fn != nil, options)
	t.prepare = func(args []byte) (run, error) {
		return func(ctx context.Context) (json.RawMessage, error) { return fn(ctx, args) }, nil
	}
	if t.schema == nil {
		t.schema = json.RawMessage(`{"type":"object"}`)
	}
	return t
}

func newTool(g *Guard, name string, hasFunc bool, options []Option) *Tool {
	t := &Tool{guard: g, name: name}
	for _, option := range options {
		if option != nil {
			option(t)
		}
	}
	switch {
	case g == nil || !hasFunc:
		t.fail(errors.New("it needs a guard and a function"))
	case name == "" || !utf8.ValidString(name):
		t.fail(errors.New("it needs a name in UTF-8"))
	case strings.HasPrefix(name, capability.Reserved):
		t.fail(fmt.Errorf("names that begin with %q are reserved", capability.Reserved))
	case t.schema != nil && !json.Valid(t.schema):
		t.fail(errors.New("its schema is not JSON"))
	}
	return t
}

func (t *Tool) fail(err error) {
	if t.err == nil {
		t.err = fmt.Errorf("tool %q: %w", t.name, err)
	}
}

// Name returns the name that a model sees.
func (t *Tool) Name() string { return strings.TrimPrefix(t.name, capability.Reserved) }

// Description returns the text given to [Describe].
func (t *Tool) Description() string { return t.description }

// Schema returns the JSON Schema of the arguments.
func (t *Tool) Schema() json.RawMessage { return bytes.Clone(t.schema) }

// Err reports a mistake made in wrapping. Every call fails with it too.
func (t *Tool) Err() error {
	if t.err == nil && t.prepare == nil {
		return errors.New("the zero Tool does nothing; make one with Wrap")
	}
	return t.err
}

// Call runs the tool on a JSON object of arguments, if the token in ctx allows
// them. A refusal matches [capability.ErrDenied], and its text is meant for the
// model.
func (t *Tool) Call(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
	return t.call(ctx, args, t.prepare)
}

// CallWithProof is Call for a caller in another process, whose authority is a
// presentation from [delegation.Prove] and not whatever ctx carries. If audience
// is not empty, the proof must name it.
func (t *Tool) CallWithProof(ctx context.Context, presentation []byte, audience string, args json.RawMessage) (json.RawMessage, error) {
	if err := t.Err(); err != nil {
		return nil, err
	}
	grant, err := t.guard.verifier.Verify(ctx, presentation, delegation.Invocation{Tool: t.name, Args: args, Audience: audience})
	ctx = WithGrant(ctx, grant)
	if err != nil {
		return nil, t.guard.Refuse(ctx, t.action(args), err)
	}
	defer grant.End()
	return t.Call(ctx, args)
}

func (t *Tool) action(args []byte) Action {
	return Action{Tool: t.name, Args: args, Bulky: t.bulky, Sensitive: t.sensitive}
}

func (t *Tool) call(ctx context.Context, args []byte, prepare func([]byte) (run, error)) (out json.RawMessage, err error) {
	if err := t.Err(); err != nil {
		return nil, err
	}
	// A copy, so that the caller cannot change the arguments once they are checked.
	action := t.action(bytes.Clone(args))
	if len(bytes.TrimSpace(args)) == 0 {
		action.Args = []byte("{}")
	}
	// Only a caller with authority gets to have paths resolved and arguments decoded.
	if err := t.guard.Check(ctx, action); err != nil {
		return nil, t.guard.Refuse(ctx, action, err)
	}
	var fn run
	pinned, err := t.pin(&action)
	if err == nil {
		fn, err = prepare(pinned)
	}
	if err != nil {
		_ = t.guard.Refuse(ctx, action, errors.New("its arguments are not valid"))
		return nil, fmt.Errorf("%s: invalid arguments: %w", t.Name(), err)
	}
	op, err := t.guard.Begin(ctx, action)
	if err != nil {
		return nil, err
	}
	result := Result{Err: errors.New("the tool panicked")}
	defer func() { err = op.End(result) }()
	out, err = fn(op.Context())
	result = Result{Err: err, Size: int64(len(out))}
	if len(out) > 0 && len(t.sensitive) == 0 { // a digest would confirm a guess at an echo
		result.Digest = provenance.Digest(out)
	}
	return out, err
}
