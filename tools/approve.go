package tools

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/redact"
	"github.com/writlet/writlet/internal/subject"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools/internal/spec"
)

// An Approver answers for the calls that a token marks with "ask". [NewApprover]
// makes one from a function; write your own to have another machine sign.
//
// An approval is a JWS of type writlet-approval+jwt, with jti, iat and sub. Its sub is a digest of
// the link's id, the exact arguments, the effects, and the state that the call would act on. After
// the answer, the token and that state are checked again. It is good once, for five minutes, or for
// a day if it has the name of who answered a waiting question. It is logged under its call; for a
// call with a sensitive argument or a credential the log keeps only who approved, since the digest
// would confirm a guess.
type Approver interface {
	// Key is the only key whose approvals count.
	Key() delegation.PublicKey
	// Approve returns [delegation.Approve] of q.Subject, or an error to refuse.
	// It may be called concurrently, and should return when ctx is done.
	Approve(ctx context.Context, q Question) (delegation.Approval, error)
}

// A Question is a call that waits for approval. The agent chose most of it:
// escape it before showing it, as [Question.String] does.
type Question struct {
	// Token is the id of the link that is asking, and Purpose what it is for.
	Token, Purpose string
	// For is the token's subject and claims.
	For capability.Identity
	// Reason says which totals and labels call for the approval, if any do.
	Reason string
	// Name is the tool, or else the action, as people see it.
	Name    string
	Args    []byte
	Effects []Effect
	// Details are what else it would do, a line each, such as a request's headers and body.
	Details []string
	// Subject is a digest of the token and the call, and of the state of what the call
	// would act on. An approval of it is good for nothing else.
	Subject string
}

// ErrDeclined is the cause of a denial when the approver said no.
var ErrDeclined = errors.New("the approver declined")

// NewApprover returns an approver that signs with key whenever ask says yes.
func NewApprover(key *delegation.Key, ask func(context.Context, Question) (bool, error)) Approver {
	return localApprover{key, ask}
}

type localApprover struct {
	key *delegation.Key
	ask func(context.Context, Question) (bool, error)
}

func (a localApprover) Key() delegation.PublicKey { return a.key.Public() }

func (a localApprover) Approve(ctx context.Context, q Question) (delegation.Approval, error) {
	if a.ask == nil {
		return "", ErrDeclined
	}
	if yes, err := a.ask(ctx, q); err != nil || !yes {
		return "", cmp.Or(err, ErrDeclined)
	}
	return delegation.Approve(a.key, q.Subject)
}

type approverKey struct{}

// WithApprover returns a context whose calls go to approver, in place of the
// guard's own. It is for a server whose clients each have a person to ask.
func WithApprover(ctx context.Context, approver Approver) context.Context {
	return context.WithValue(ctx, approverKey{}, approver)
}

func (a Action) needsApproval(limits capability.Limits, id capability.Identity) bool {
	if slices.ContainsFunc(limits.AskUnless, func(c capability.Condition) bool { return c.Asks(a.call, id) }) {
		return true
	}
	return slices.ContainsFunc(limits.Ask, func(name string) bool {
		return name == a.Tool || slices.ContainsFunc(a.Effects, func(e Effect) bool {
			return name == string(e.Kind) || e.Kind == capability.EffectSecret && name == string(e.Kind)+":"+e.Target
		})
	})
}

// A consent is an approval, with who must have signed it, and for which digest.
type consent struct {
	key      delegation.PublicKey
	approval delegation.Approval
	digest   string
}

// A ground is a label or a total that calls for an approval. Its name is the same each time.
type ground struct{ name, reason string }

// grounds are all those of one question. An answer that waits is good only on the same ones.
type grounds []ground

func (why grounds) join(part func(ground) string) string {
	parts := make([]string, len(why))
	for i, g := range why {
		parts[i] = part(g)
	}
	return strings.Join(slices.Compact(parts), "; and ")
}

func (why grounds) names() string  { return why.join(func(g ground) string { return g.name }) }
func (why grounds) String() string { return why.join(func(g ground) string { return g.reason }) }

// placeOf keeps a yes to one server's tool from passing another's of that name. It is among
// the grounds so that the log has it, and there as a digest, since a command line may hold a credential.
func placeOf(t *spec.Tool) ground {
	if t.Server == "" {
		return ground{}
	}
	g := ground{"the server " + provenance.Digest([]byte(t.Server)), "server: " + redact.Text(t.Server)}
	if t.IsProxys {
		const own = ", under the proxy's own token"
		return ground{g.name + own, g.reason + own}
	}
	return g
}

// approve gets an approval, uses it up and logs it.
func (op *Op) approve(a *authority, why grounds) error {
	links := op.grant.Links()
	q := Question{
		Token: op.grant.ID(), Purpose: links[len(links)-1].Purpose, For: op.grant.Identity(),
		Name: op.action.shortName(), Args: slices.Clone(op.action.Args), Effects: slices.Clone(op.action.Effects),
		Reason: why.String(),
	}
	if place := op.action.place; place != (ground{}) {
		why, q.Details = append(slices.Clip(why), place), []string{place.reason}
	}
	c, err := op.askNow(q)
	if errors.Is(err, ErrNobodyToAsk) {
		c, err = op.askLater(q, why, err)
	}
	if err != nil {
		return err
	}
	if err := op.guard.verifier.UseApproval(op.ctx, c.approval, c.key, c.digest); err != nil {
		return err
	}
	return op.logApproval(a, c, why)
}

func unapproved(rule string, cause error) error {
	d := &capability.Denial{Rule: rule, Err: cause}
	if d.Code = codeOf(d); d.Code == capability.CodeRefused {
		d.Code = capability.CodeUnapproved
	}
	return d
}

func (op *Op) askNow(q Question) (consent, error) {
	approver, ok := op.ctx.Value(approverKey{}).(Approver)
	if !ok {
		approver = op.guard.approver
	}
	if approver == nil {
		return consent{}, ErrNobodyToAsk
	}
	call, err := op.subject()
	if err != nil {
		return consent{}, err
	}
	q.Subject, q.Details = call.Digest(), slices.Concat(q.Details, op.action.details(false))
	ctx, stop := op.grant.Watch(op.ctx)
	defer stop()
	approval, err := approver.Approve(ctx, q)
	if errors.Is(err, ErrNobodyToAsk) {
		return consent{}, err
	} else if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		rule := "it was not approved: " + err.Error()
		if q.Reason != "" {
			rule += "; it was asked about since " + q.Reason
		}
		return consent{}, unapproved(rule, err)
	}
	// A person takes a while, and both the token and the world may have moved on.
	if err := op.grant.Err(op.ctx); err != nil {
		return consent{}, err
	}
	call, err = op.subject()
	return consent{approver.Key(), approval, call.Digest()}, err
}

func (a Action) details(isStored bool) []string {
	if a.Details == nil {
		return nil
	}
	return a.Details(isStored)
}

// subject returns all that an approval is for.
func (op *Op) subject() (subject.Call, error) {
	a := op.action
	call := subject.Call{Token: op.grant.ID(), Tool: a.Tool, Label: a.Label, Args: a.Args}
	if a.State != nil {
		var err error
		if call.State, err = a.State(); err != nil {
			return call, unapproved("what it would act on cannot be read for approval: "+err.Error(), err)
		}
	}
	for _, e := range a.Effects {
		call.Effects = append(call.Effects, e.whole())
	}
	return call, nil
}

func (op *Op) logApproval(a *authority, c consent, why grounds) error {
	args, err := json.Marshal(struct {
		Approver delegation.PublicKey `json:"approver"`
		Grounds  string               `json:"grounds,omitempty"`
	}{c.key, why.names()})
	if err != nil {
		return err
	}
	r := recordUnder(op.grant)
	r.Kind = provenance.KindNote
	r.Cause = op.id
	r.Tool = "approval"
	r.Args = args
	if name := c.approval.Name(); name != "" {
		r.Reason = "given by " + name
	}
	if err := op.guard.logChain(a); err != nil {
		return unlogged(err)
	}
	// The subject is a plain digest of the call, and would confirm a guess.
	if !op.action.holdsSecret() {
		r.Proof = string(c.approval)
	}
	if _, err := op.guard.log.Append(r); err != nil {
		return unlogged(err)
	}
	return nil
}
