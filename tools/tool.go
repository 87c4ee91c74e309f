package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools/internal/spec"
)

// A Tool is a function that a model can call, and that runs only when the token
// in the context allows it. It belongs to no framework: a name, a description,
// a JSON Schema and a call on raw JSON. It is safe for concurrent use if its
// function is.
//
// The function is gated, not confined. Once it runs, it has this process's rights.
type Tool struct {
	guard *Guard
	name  string
	spec  spec.Tool
	err   error

	prepare prepareFunc
	// lenient is the schema of a built-in, which takes numbers and booleans in the forms that models give.
	lenient *jsonschema.Schema
}

// A prepareFunc reads a call's arguments without acting on them, and returns what acts.
type prepareFunc func(args []byte) (run, error)

type run func(context.Context) (json.RawMessage, error)

// An Option describes a wrapped function.
type Option func(*spec.Tool)

// Describe sets the text that tells a model what the tool is for.
func Describe(text string) Option { return func(t *spec.Tool) { t.Description = text } }

// Schema sets the JSON Schema that a model is shown for the arguments.
func Schema(schema json.RawMessage) Option {
	return func(t *spec.Tool) { t.Schema = bytes.Clone(schema) }
}

// Sensitive has the named arguments logged as an HMAC, whose key is not in the
// log. A [PathArg] or [URLArg] cannot be one, since effects are logged in clear.
func Sensitive(args ...string) Option {
	return func(t *spec.Tool) { t.Sensitive = append(t.Sensitive, args...) }
}

// Bulky has the named arguments, such as a file's content, logged as a digest and size.
func Bulky(args ...string) Option {
	return func(t *spec.Tool) { t.Bulky = append(t.Bulky, args...) }
}

// ReadOnly says that the function changes nothing. It is a hint for clients, and
// no decision rests on it but which tools a [Guard.Consult] may call.
func ReadOnly() Option { return func(t *spec.Tool) { t.ReadOnly = true } }

// WrapJSON guards a function on raw JSON. It gets the bytes that were checked,
// so that a 64-bit id arrives unchanged; only a [PathArg] is rewritten.
func WrapJSON(
	g *Guard, name string, fn func(context.Context, json.RawMessage) (json.RawMessage, error), options ...Option,
) *Tool {
	t := newTool(g, name, fn != nil, options)
	t.prepare = func(args []byte) (run, error) {
		return func(ctx context.Context) (json.RawMessage, error) { return fn(ctx, args) }, nil
	}
	if t.spec.Schema == nil {
		t.spec.Schema = json.RawMessage(`{"type":"object"}`)
	}
	return t
}

func newTool(g *Guard, name string, hasFunc bool, options []Option) *Tool {
	t := &Tool{guard: g, name: name}
	for _, option := range options {
		if option != nil {
			option(&t.spec)
		}
	}
	switch {
	case g == nil || !hasFunc:
		t.fail(errors.New("it needs a guard and a function"))
	case name == "" || !utf8.ValidString(name):
		t.fail(errors.New("it needs a name in UTF-8"))
	case strings.HasPrefix(name, capability.Reserved) && t.spec.Builtin == nil:
		t.fail(fmt.Errorf("names that begin with %q are reserved", capability.Reserved))
	case t.spec.Schema != nil && !json.Valid(t.spec.Schema):
		t.fail(errors.New("its schema is not JSON"))
	default:
		t.fail(checkDeclarations(&t.spec))
	}
	return t
}

func (t *Tool) fail(err error) {
	if t.err == nil && err != nil {
		t.err = fmt.Errorf("tool %q: %w", t.name, err)
	}
}

// Name returns the name that a model sees.
func (t *Tool) Name() string { return strings.TrimPrefix(t.name, capability.Reserved) }

// Description returns the text given to [Describe].
func (t *Tool) Description() string { return t.spec.Description }

// ReadOnly reports whether the tool is said to change nothing.
func (t *Tool) ReadOnly() bool { return t.spec.ReadOnly }

// Usable reports whether the token in ctx allows some call to the tool, so that
// it is worth showing to a model.
func (t *Tool) Usable(ctx context.Context) bool {
	if t.Err() != nil {
		return false
	}
	a, err := t.guard.authenticate(ctx)
	if err != nil {
		return false
	}
	if t.name == builtin.RequestAccess && (taskOf(ctx).parent == nil || t.guard.onAccessRequest == nil) {
		return false
	}
	_, ok := a.grant.Scope().Args(t.name)
	return ok
}

// Check says whether the token in ctx allows a call, with the effects that can
// be told from its arguments. It does nothing, logs nothing, and consults no
// budget or approver. A refusal matches [capability.ErrDenied]; any other error
// is bad input.
func (t *Tool) Check(ctx context.Context, args json.RawMessage) error {
	if err := t.Err(); err != nil {
		return err
	}
	action := t.action(t.asMeant(ctx, args), t.prepare, new(run))
	err := t.guard.Check(ctx, action)
	if fault, ok := errors.AsType[argumentError](err); ok {
		return t.invalid(fault.error)
	}
	if err != nil {
		return t.explain(ctx, action, err)
	}
	if action.builtin {
		return t.spec.Builtin(ctx, action.Args)
	}
	return nil
}

// Err reports a mistake made in wrapping. Every call fails with it too.
func (t *Tool) Err() error {
	if t.err == nil && t.prepare == nil {
		return errors.New("the zero Tool does nothing; make one with Wrap")
	}
	return t.err
}

// Call runs the tool on a JSON object of arguments, if the token in ctx allows
// them. A refusal matches [capability.ErrDenied], and its text is meant for the
// model. Arguments that are malformed are an error, but no denial.
func (t *Tool) Call(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
	return t.call(ctx, t.asMeant(ctx, args), t.prepare)
}

// asMeant comes before the decision, so that what is checked and logged is what is used.
// Arguments under a proof stay as they were signed.
func (t *Tool) asMeant(ctx context.Context, args []byte) []byte {
	if t.lenient == nil || GrantFrom(ctx).Proof() != "" {
		return args
	}
	return retyped(t.lenient, args)
}

// CallWithProof is Call for a caller in another process, whose authority is a
// presentation from [delegation.Prove] and not whatever ctx carries. If audience
// is not empty, the proof must name it.
func (t *Tool) CallWithProof(
	ctx context.Context, presentation []byte, audience string, args json.RawMessage,
) (json.RawMessage, error) {
	return t.CallWithNonce(ctx, presentation, audience, "", args)
}

// action describes a call. If the guard lets it be bound, fn is set to what will
// run it. It copies args, so that the caller cannot change them once they are checked.
func (t *Tool) action(args []byte, prepare prepareFunc, fn *run) Action {
	if len(bytes.TrimSpace(args)) == 0 {
		args = []byte("{}")
	}
	args = bytes.Clone(args)
	var resolved []byte
	bind := func(ctx context.Context, call capability.Call) (effects []Effect, err error) {
		if effects, resolved, err = t.resolve(ctx, call, args); err == nil {
			*fn, err = prepare(resolved)
		}
		return effects, err
	}
	before := func(ctx context.Context) error { return t.runBefore(ctx, resolved) }
	return Action{
		Tool: t.name, Args: args, Bulky: t.spec.Bulky, Sensitive: t.spec.Sensitive,
		builtin: t.spec.Builtin != nil, bind: bind, before: before, isReadOnly: t.spec.ReadOnly,
		place: placeOf(&t.spec), isProxys: t.spec.IsProxys,
	}
}

// explain improves on the denial of a built-in. One is usually absent for want of an
// effect, and then that is the grant to name.
func (t *Tool) explain(ctx context.Context, action Action, err error) error {
	d, ok := errors.AsType[*capability.Denial](err)
	if !ok || d.Missing == nil || !action.builtin {
		return err
	}
	if _, invalid := t.prepare(action.Args); invalid == nil {
		if cause := t.spec.Builtin(ctx, action.Args); errors.Is(cause, capability.ErrDenied) {
			return cause
		}
	}
	if _, held := GrantFrom(ctx).Scope().Args(t.name); !held {
		whole := *d // its effects bound it, and a grant of this one call would repeat the content
		whole.Missing = new(capability.Tool(t.name, nil))
		return &whole
	}
	return err
}

func (t *Tool) invalid(err error) error {
	return fmt.Errorf("%s: invalid arguments: %w", t.Name(), err)
}

// refuse logs a call whose arguments may not have been validated. One that the
// schema does not name may be a withheld one, misspelt.
func (t *Tool) refuse(ctx context.Context, action Action, reason error) error {
	if len(action.Bulky)+len(action.Sensitive) > 0 {
		schema, _ := strictjson.Object(t.spec.Schema)
		known, _ := strictjson.Object(schema["properties"])
		given, _ := strictjson.Object(action.Args)       // what is not an object is withheld whole
		action.Sensitive = slices.Clip(action.Sensitive) // so that appending leaves the tool's own list alone
		for name := range given {
			if known != nil && known[name] == nil {
				action.Sensitive = append(action.Sensitive, name)
			}
		}
	}
	// A missing grant gets passed on, logged and signed, so it must not hold them.
	if d, ok := errors.AsType[*capability.Denial](reason); ok && d.Missing != nil {
		for name := range d.Missing.Tools[t.name] {
			if hasName(action.Sensitive, name) || hasName(action.Bulky, name) {
				d.Missing.Tools[t.name][name] = capability.Anything()
			}
		}
	}
	return t.guard.Refuse(ctx, action, reason)
}

// hasName ignores case, as the log does.
func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

func (t *Tool) call(ctx context.Context, args []byte, prepare prepareFunc) (out json.RawMessage, err error) {
	if err := t.Err(); err != nil {
		return nil, err
	}
	var fn run
	op := t.guard.newOp(ctx, t.action(args, prepare, &fn))
	if err := op.admit(); err != nil {
		return nil, t.notAdmitted(ctx, op.action, err)
	}
	result := Result{Err: errors.New("the tool panicked")}
	defer func() { err = op.End(result) }()
	out, err = fn(op.Context())
	out, err = t.runAfter(op.Context(), out, err)
	if err == nil {
		if err = op.vouch(func() [][]byte { return t.dataIn(out) }); err != nil {
			out = nil
		}
	}
	_, isUnsent := errors.AsType[*spec.Unsent](err)
	result = Result{Err: err, Size: int64(len(out)), Undone: isUnsent}
	if len(out) > 0 && len(t.spec.Sensitive) == 0 { // a digest would confirm a guess at an echo
		result.Digest = provenance.Digest(out)
	}
	return out, err
}

// notAdmitted logs why a call did not begin, and returns that.
func (t *Tool) notAdmitted(ctx context.Context, action Action, err error) error {
	fault, isFault := errors.AsType[argumentError](err)
	if isFault && errors.Is(err, capability.ErrDenied) {
		// No grant would help. A model that is told "denied" gives up, where it need only try again.
		_ = t.refuse(ctx, action, err)
		return t.invalid(malformed(action.Args, fault.error))
	}
	if isFault {
		const rule = "its arguments are not valid"
		_ = t.refuse(ctx, action, &capability.Denial{Code: capability.CodeArgument, Rule: rule})
		return t.invalid(fault.error)
	}
	if !errors.Is(err, capability.ErrDenied) {
		return err
	}
	return t.refuse(ctx, action, t.explain(ctx, action, err))
}
