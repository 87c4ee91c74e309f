package tools

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/pending"
	"github.com/writlet/writlet/internal/redact"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/provenance"
)

// ErrNobodyToAsk is what an [Approver] returns, or wraps, when no person is at hand. The
// question is then kept in the store, as it is when there is no approver.
var ErrNobodyToAsk = errors.New("there is nobody to ask")

// askLater looks in the store for an answer to the call, and leaves the question there if
// there is none. absence is the reason that nobody can be asked now.
func (op *Op) askLater(q Question, why grounds, absence error) (consent, error) {
	refusal := "it needs approval, and " + absence.Error()
	if q.Reason != "" {
		refusal = q.Reason + "; so " + refusal
	}
	store, canKeep := op.guard.verifier.Store().(delegation.Lister)
	if !canKeep {
		return consent{}, unapproved(refusal, nil)
	}
	digest, err := op.standingDigest(why)
	if err != nil {
		return consent{}, err
	}
	// No credential is stored, and nobody is asked to approve what they are not shown.
	q.Args, q.Effects = op.action.shownArgs(), op.action.shownEffects()
	q.Details = slices.Concat(q.Details, op.action.details(true))
	id, answer, err := pending.Ask(op.ctx, store, pending.Question{
		Issuer: op.grant.Anchor().Issuer, Subject: q.For.Subject, Claims: q.For.Claims,
		Tool: q.Name, Args: string(q.Args), Text: q.String(), Digest: digest,
	})
	switch {
	case errors.Is(err, pending.ErrSpared):
		return consent{}, err
	case errors.Is(err, pending.ErrTooLarge), errors.Is(err, pending.ErrTooMany):
		return consent{}, unapproved(refusal+"; "+err.Error(), nil)
	case err != nil:
		rule := refusal + "; the question cannot be kept: " + err.Error()
		return consent{}, &capability.Denial{Code: capability.CodeUnavailable, Rule: rule, Err: err}
	case answer == nil:
		rule := fmt.Sprintf("%s; it waits as question %s", refusal, id)
		return consent{}, &capability.Denial{Code: capability.CodePending, Rule: rule, Question: id}
	case answer.Approval == "":
		rule := fmt.Sprintf("question %s was declined by %.80q", id, answer.By)
		return consent{}, &capability.Denial{Code: capability.CodeDeclined, Rule: rule, Question: id, Err: ErrDeclined}
	}
	return consent{answer.Key, answer.Approval, digest}, nil
}

// standingDigest is the same for the same call and grounds under any token of the issuer's for the same identity.
func (op *Op) standingDigest(why grounds) (string, error) {
	call, err := op.subject()
	if err != nil {
		return "", err
	}
	if op.action.builtin { // whose paths are relative
		call.State += op.guard.WorkspaceOf(op.ctx)
	}
	call = call.Standing(op.grant.Anchor().Issuer, op.grant.Identity(), why.names())
	if op.action.holdsSecret() {
		return call.SlowDigest()
	}
	return call.Digest(), nil
}

// shownArgs returns the arguments less what the log would keep secret. A long bulky one
// is given by its digest, which says so.
func (a Action) shownArgs() []byte {
	const longest = 4 << 10
	if len(a.Args) == 0 {
		return nil
	}
	args, err := strictjson.Object(a.Args)
	if err != nil {
		return redact.JSON("", a.Args)
	}
	for _, name := range slices.Collect(maps.Keys(args)) {
		switch value := args[name]; {
		case hasName(a.Sensitive, name):
			args[name] = strictjson.Value(`"[withheld]"`)
		case hasName(a.Bulky, name) && len(value) > longest:
			args[name] = fmt.Appendf(nil, `"[%d BYTES ARE NOT SHOWN; %s]"`, len(value), provenance.Digest(value))
		default:
			args[name] = redact.JSON(name, value)
		}
	}
	shown, _ := json.Marshal(args, json.Deterministic(true)) // each member is JSON
	return shown
}

func (a Action) shownEffects() []Effect {
	shown := slices.Clone(a.Effects)
	for i, e := range shown {
		shown[i].Target, shown[i].Host = redact.Text(e.Target), redact.Text(e.Host)
	}
	return shown
}
