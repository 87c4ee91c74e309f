package tools

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/flow"
)

// An Action is what a caller is about to do. Only those who write a new kind of
// tool need one: [Wrap] and the packages beneath this one make their own.
type Action struct {
	// Tool is a tool's name as a token has it. If it is set, the token must
	// allow that tool with Args. If not, only the effects are checked.
	Tool string
	// Label names an action that is not a tool in the log, such as "fs.rename".
	// It defaults to the name of the first effect.
	Label string
	// Args is a JSON object. For an action that is not a tool, it is only logged.
	Args []byte
	// Bulky names arguments to log as a digest and size, and Sensitive those to
	// log as an HMAC.
	Bulky, Sensitive []string

	// Effects must all be allowed. The caller must go on to use exactly the
	// objects that they name.
	Effects []Effect
	// Usage is charged besides the call itself: files deleted, bytes written or sent.
	Usage delegation.Usage
	// State, if not nil, returns a digest of what the action would act on. It is
	// called only where approval is needed, and an approval holds only while it
	// gives the same answer.
	State func() (string, error)
	// StateIsSecret keeps out of the log the approval, which would confirm a guess at the state.
	StateIsSecret bool
	// Details, if not nil, is called after State for [Question].Details. If the question
	// is to be stored, they must hold nothing secret.
	Details func(isStored bool) []string

	// builtin says that the action changes nothing except through further
	// actions under its [Op.Context], so that its own intent need not be synced.
	builtin bool
	// bind, if not nil, is given a call that the token allows, and returns the
	// effects that its arguments declare.
	bind func(context.Context, capability.Call) ([]Effect, error)
	// before, if not nil, may refuse an action that the token allows, before it is
	// approved or charged.
	before     func(context.Context) error
	call       capability.Call // Tool and Args, once they are read
	labels     flow.State      // nil unless the decision has read them
	isReadOnly bool            // a tool says so of itself
	place      ground          // zero unless the call came to a server
	isProxys   bool            // see [spec.Tool]
	receipt    string          // see [Guard.BeginAs]
}

// An Effect is a [capability.Effect], with what the log should say of it.
// Digests are in the form of [provenance.Digest].
type Effect struct {
	capability.Effect
	Address       string // what was dialled
	Size          int64
	Digest        string // of the content read, or of the executable
	Before, After string // of a file that changed

	// Because tells a caller who is refused this effect why the action needs it,
	// where that is not plain.
	Because string
}

func effectsOf(plain []capability.Effect) (effects []Effect) {
	for _, e := range plain {
		effects = append(effects, Effect{Effect: e})
	}
	return effects
}

func (e Effect) explain(err error) error {
	d, ok := errors.AsType[*capability.Denial](err)
	if !ok || e.Because == "" {
		return err
	}
	explained := *d
	explained.Rule = e.Because + ", and " + d.Rule
	return &explained
}

func (a Action) name() string {
	switch {
	case a.Tool != "":
		return a.Tool
	case a.Label != "" || len(a.Effects) == 0:
		return a.Label
	default:
		return a.Effects[0].Kind.String()
	}
}

func (a Action) shortName() string { return strings.TrimPrefix(a.name(), capability.Reserved) }

// onlyReads reports whether a is known to change nothing.
func (a Action) onlyReads() bool {
	return a.Tool == "" && !slices.ContainsFunc(a.Effects, func(e Effect) bool {
		return e.Kind != capability.EffectRead && e.Kind != capability.EffectEnv
	})
}

// named completes a denial: with its code, and with what was refused if it was about
// the token as a whole.
func (a Action) named(err error) error {
	d, ok := errors.AsType[*capability.Denial](err)
	if !ok {
		if _, isInvalid := errors.AsType[*delegation.InvalidError](err); !isInvalid {
			return err
		}
		d = &capability.Denial{Code: capability.CodeInvalidToken, Rule: err.Error(), Err: err}
		if errors.Is(err, delegation.ErrExpired) {
			d.Code = capability.CodeExpired
		}
	}
	if d.Name != "" && d.Code != "" {
		return err
	}
	named := *d // d may be shared, as the cause of a context
	named.Code = codeOf(d)
	if d.Name == "" {
		named.Name = a.shortName()
		if a.Tool == "" && len(a.Effects) > 0 {
			named.Target = a.Effects[0].logged().Target
		}
	}
	return &named
}

func codeOf(d *capability.Denial) capability.Code {
	cause, hasCause := errors.AsType[*capability.Denial](d.Err)
	switch {
	case d.Code != "":
		return d.Code
	case hasCause:
		return codeOf(cause)
	case errors.Is(d.Err, ErrDeclined):
		return capability.CodeDeclined
	case d.Missing != nil:
		return capability.CodeNotGranted
	}
	return capability.CodeRefused
}
