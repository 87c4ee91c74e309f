package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/flow"
	"github.com/writlet/writlet/internal/recent"
	"github.com/writlet/writlet/provenance"
)

const (
	maxFailures = 100
	// callsKept bounds the calls remembered while they await a result, and the
	// approvals while they await a call.
	callsKept = 32 << 10
	// grace is how long after its check a call may be logged. Within it, a call
	// that follows the end of its authority may have been checked before.
	grace = 5 * time.Second
	// clockSkew is how far a verifier lets another's clock differ from its own.
	clockSkew = 30 * time.Second
	// stagesKept is how long after a token's expiry its staged changes can be applied.
	stagesKept = 30 * 24 * time.Hour
)

// A gap is why a call that passed every check is only partial.
type gap string

const (
	gapArguments gap = "arguments are in the log only as digests"
	gapCut       gap = "a name, a target or a list of effects is cut short in the log"
	gapName      gap = "the token names no such tool, so only its effects were checked"
	gapProof     gap = "the holder's proof is in the log only as a digest"
	gapSubject   gap = "the approval covers something that the log leaves out, such as a file's state"
	gapUnsigned  gap = "the approval's signature is left out, as it is for a call that holds a secret"
	gapApprover  gap = "the approver's key is not one of those trusted"
	gapLate      gap = "it was logged just after its authority stopped, and may have been checked before"
	gapLabel     gap = "it was logged just after a label that bars it, and may have been checked before"
	gapVouched   gap = "it rests on a vouched value, and the log does not have those"
	gapRecovered gap = "it was recovered after a crash, so nobody vouches for it"
	gapIntent    gap = "a result follows no intent"
)

// A verdict is failed if it has an error, and otherwise partial if it has a gap.
type verdict struct {
	err error
	gap gap
}

func (v *verdict) fail(err error) {
	if v.err == nil {
		v.err = err
	}
}

func (v *verdict) lacks(g gap) {
	if v.gap == "" {
		v.gap = g
	}
}

// A replayer decides each call again, from the log alone.
type replayer struct {
	Replay
	ctx    context.Context
	config Config
	chains *chains

	// stopped holds when each link ended, and revoked when each link or key was.
	stopped, revoked map[idKey]int64
	// local holds the links that were delegated within a process, and so end
	// when their parent does.
	local map[idKey]struct{}

	issuers   recent.Map[idKey, int] // by a root's text, the anchor that signed it
	open      recent.Map[idKey, openCall]
	approvals recent.Map[idKey, approval]
	totals    recent.Map[string, *total]
	labels    recent.Map[string, label]
	readers   recent.Map[idKey, struct{}]
	used      usedIDs
	verifier  *delegation.Verifier // for audience
	audience  string
	now       time.Time // by the verifier's clock
	latest    time.Time // of any record so far, since the clock may step back
	// trustsAll is for an archiver, which keeps count and judges nothing.
	trustsAll bool
}

// An openCall is an intent that awaits its result.
type openCall struct {
	token  idKey
	gap    gap
	failed bool
	exec   bool // it started a program
	remote bool // it, or the call that caused it, came with a proof
	// uncounted says that it came before the part of the log that is checked.
	uncounted bool

	charges []*charge
	paid    []payment
}

// newReplayer returns nil if there is nobody to trust.
func newReplayer(ctx context.Context, c Config, known *chains) (*replayer, error) {
	if len(c.Anchors) == 0 {
		return nil, nil
	}
	p := emptyReplayer(known)
	p.ctx, p.config = ctx, c
	return p, p.useAudience("")
}

func emptyReplayer(known *chains) *replayer {
	p := &replayer{
		chains:  known,
		stopped: map[idKey]int64{}, revoked: map[idKey]int64{}, local: map[idKey]struct{}{},
	}
	p.Gaps = map[string]int64{}
	p.open.Limit = callsKept
	p.totals.Limit, p.labels.Limit, p.readers.Limit = totalsKept, totalsKept, callsKept
	p.used.ids.Limit = callsKept
	p.approvals.Limit = callsKept / 8
	p.issuers.Limit = callsKept / 8
	return p
}

// follow notes what later calls rest on, and if judge is set, checks and counts r.
func (p *replayer) follow(r *provenance.Record, judge bool) {
	defer func() { p.latest = later(p.latest, r.Time) }()
	switch {
	case r.Kind == provenance.KindNote:
		p.note(r)
	case r.Kind == provenance.KindResult:
		p.result(r, judge)
	case r.Kind == provenance.KindIntent, r.Kind == provenance.KindCall && r.Decision != provenance.Denied:
		outer, _ := p.open.Get(keyOf(r.Cause))
		call := openCall{token: keyOf(r.Token)}
		call.exec = hasEffect(r, capability.EffectExec)
		call.remote = r.Proof != "" || r.WithheldProof != nil || outer.remote && outer.token == call.token
		if judge {
			v := p.call(r, &call)
			p.tally(r, v)
			call.gap = v.gap
			call.failed = v.err != nil
		} else {
			p.account(r, &call)
		}
		if r.Kind == provenance.KindIntent {
			p.open.Put(keyOf(r.ID), call, 1)
		}
	}
}

func (p *replayer) note(r *provenance.Record) {
	first := func(times map[idKey]int64, id string) {
		if _, ok := times[keyOf(id)]; !ok {
			times[keyOf(id)] = r.Time.UnixMicro()
		}
	}
	switch r.Tool {
	case noteBegan, noteWidened:
		p.local[keyOf(r.Token)] = struct{}{}
	case noteEnded:
		first(p.stopped, r.Token)
	case noteRevoked:
		first(p.revoked, r.Reason)                  // a key's id
		first(p.revoked, strings.ToLower(r.Reason)) // a link's, which is hex in either case
	case flow.NoteSet, flow.NoteCleared:
		p.noteLabel(r)
	case flow.NoteReader:
		p.readers.Put(keyOf(r.Token), struct{}{}, 1)
	case noteApproval:
		p.approvals.Put(keyOf(r.Cause), readApproval(r), 1)
	}
}

func (p *replayer) call(r *provenance.Record, call *openCall) (v verdict) {
	c := p.trusted(r.Token)
	if c.err != nil {
		return verdict{err: c.err}
	}
	at := r.Time
	if r.Kind == provenance.KindCall && r.Outcome != nil {
		at = at.Add(-max(r.Outcome.Duration, 0)) // a read is logged when it is over
	}
	p.checkInForce(&v, c, at, call.remote, isApply(c, r))
	checkTool(&v, c, r)
	checkEffects(&v, c, r, false)
	asked := p.checkApproval(&v, c, r)
	p.checkQuotas(&v, c, r, call, asked)
	p.checkLabels(&v, c, r, asked)
	p.checkProof(&v, c, r, at, asked)
	checkIdentity(&v, c, r)
	if r.State == provenance.Recovered {
		v.lacks(gapRecovered)
	}
	return v
}

// account adds a call that is not being checked to its totals and labels.
func (p *replayer) account(r *provenance.Record, call *openCall) {
	call.uncounted = true
	_, asked := p.approvals.Get(keyOf(r.ID))
	p.approvals.Remove(keyOf(r.ID))
	if c := p.trusted(r.Token); c.err == nil {
		var ignored verdict
		p.checkQuotas(&ignored, c, r, call, asked)
		p.checkLabels(&ignored, c, r, asked)
	}
}

// checkIdentity lets claims be absent, as they are from a record that was too long.
func checkIdentity(v *verdict, c *chain, r *provenance.Record) {
	if id := c.leaf().Identity; r.Subject != id.Subject || r.Claims != nil && !maps.Equal(r.Claims, id.Claims) {
		v.fail(errors.New("its subject or claims are not those of its token"))
	}
}

// result checks the effects that a result restates, and counts its call anew.
func (p *replayer) result(r *provenance.Record, judge bool) {
	call, known := p.open.Get(keyOf(r.Cause))
	p.open.Remove(keyOf(r.Cause))
	if r.Outcome != nil && r.Outcome.Refunded {
		for _, c := range call.charges {
			c.refund()
		}
	}
	v := verdict{gap: call.gap}
	switch {
	case call.failed, !judge:
		return
	case call.uncounted:
	case !known:
		v.gap = gapIntent
	case call.gap == "":
		p.Verified--
	default:
		p.Partial--
		p.Gaps[string(call.gap)]--
		if p.Gaps[string(call.gap)] == 0 {
			delete(p.Gaps, string(call.gap))
		}
	}
	if known && call.token != keyOf(r.Token) {
		v.fail(errors.New("its token is not that of its intent"))
	} else if c := p.trusted(r.Token); c.err != nil {
		v.fail(c.err)
	} else {
		checkEffects(&v, c, r, call.exec)
		checkIdentity(&v, c, r)
	}
	p.tally(r, v)
}

func (p *replayer) tally(r *provenance.Record, v verdict) {
	switch {
	case v.err != nil:
		p.Failed++
		if len(p.Failures) < maxFailures {
			p.Failures = append(p.Failures, Failure{r.Index, r.ID, r.Token, r.Tool, reason(v.err)})
		}
	case v.gap != "":
		p.Partial++
		p.Gaps[string(v.gap)]++
	default:
		p.Verified++
	}
}

// isApply reports whether r applies staged changes, which outlast their token.
func isApply(c *chain, r *provenance.Record) bool {
	tool, _ := isTool(c, r)
	isOther := func(e provenance.Effect) bool { return !changesFile(e) }
	return r.Tool == applyLabel && !tool && !slices.ContainsFunc(r.Effects, isOther)
}

// checkInForce checks that the token's authority had begun, and not stopped.
func (p *replayer) checkInForce(v *verdict, c *chain, at time.Time, remote, applies bool) {
	stop := func(when time.Time, what string) {
		if late := at.Sub(when); late > grace {
			v.fail(fmt.Errorf("%s at %s, %s before the call",
				what, when.UTC().Format(time.RFC3339), late.Round(time.Second)))
		} else if late >= 0 {
			v.lacks(gapLate)
		}
	}
	// After the clock has stepped back, the earlier records show how late it has been.
	if later(at, p.latest).Before(c.leaf().IssuedAt.Add(-clockSkew)) {
		v.fail(errors.New("its token was issued after the call"))
	}
	expires := c.leaf().Expires
	if applies {
		expires = expires.Add(stagesKept)
	}
	stop(expires, "its token expired")
	for _, key := range c.revocable {
		if when, ok := p.revoked[key]; ok {
			stop(time.UnixMicro(when), "its token was revoked")
		}
	}
	// An end is local to a process: a proof signed before it is still good.
	for i := len(c.links) - 1; i >= 0 && !remote && !applies; i-- {
		key := c.revocable[i]
		if when, ok := p.stopped[key]; ok {
			stop(time.UnixMicro(when), "its delegation ended")
		}
		if _, ok := p.local[key]; !ok {
			break
		}
	}
}

// trusted returns a chain that has an error unless it leads to an anchor.
func (p *replayer) trusted(id string) *chain {
	c := p.chains.get(id)
	if c.err != nil || c.revocable != nil || p.trustsAll {
		return c
	}
	root := c.links[0]
	i, known := p.issuers.Get(keyOf(root.JWS))
	if !known {
		i = slices.IndexFunc(p.config.Anchors, func(a delegation.Anchor) bool {
			return a.Issuer == root.Issuer && signedBy(root, a)
		})
		p.issuers.Put(keyOf(root.JWS), i, 1)
	}
	if i < 0 {
		c.err = fmt.Errorf("its token is not signed by a trusted issuer; if %.120q is one, list it in a trust file",
			root.Issuer)
		return c
	}
	for _, l := range c.links {
		c.revocable = append(c.revocable, keyOf(l.ID))
	}
	for _, l := range c.links {
		c.revocable = append(c.revocable, keyOf(l.Holder.ID()))
	}
	c.revocable = append(c.revocable, keyOf(p.config.Anchors[i].Key.ID()))
	return c
}
