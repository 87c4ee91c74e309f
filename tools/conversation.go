package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/flow"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/provenance"
)

func (a *authority) conversation() *flow.Conversation {
	a.once.Do(func() {
		links := a.grant.Links()
		a.flow = flow.Of(a.grant.Store(), links, a.reader)
		for _, l := range links {
			a.scopes = append(a.scopes, l.Scope)
		}
	})
	return a.flow
}

// given tells a call which of its values are vouched for. If that takes a reading of the
// store, it has the labels too.
func (a *authority) given(ctx context.Context, call capability.Call) (capability.Call, flow.State, error) {
	c := a.conversation()
	doubts, err := call.Doubts(a.scopes, a.limits.AskUnless)
	if err != nil || len(doubts) == 0 {
		return call, nil, err
	}
	state, counts, err := c.Read(ctx, doubts)
	return limit.Given(call, doubts, counts), state, err
}

// authorities returns that of ctx, and its shadow's if there is one.
func (g *Guard) authorities(ctx context.Context) (own, shadow *authority, err error) {
	if own, err = g.authenticate(ctx); err == nil && g.shadow != nil {
		shadow = g.shadowOf(ctx).authority
	}
	return own, shadow, err
}

// Vouch says that values are of a kind, for the conversation in ctx: see [capability.Vouched]. It is the
// host's act, for what it knows to be the user's own, and must not be offered to an agent.
func (g *Guard) Vouch(ctx context.Context, kind string, texts ...string) error {
	a, shadow, err := g.authorities(ctx)
	if err != nil {
		return err
	}
	values := make([]capability.Value, len(texts))
	for i, text := range texts {
		values[i] = capability.Value{Kind: kind, Text: text}
	}
	if err := a.conversation().Vouch(ctx, values); err != nil {
		return err
	}
	if shadow != nil {
		_ = shadow.conversation().Vouch(ctx, values) // nothing about it bears on the real one
	}
	return g.Note(ctx, "vouched", fmt.Sprintf("%d of the kind %q, by the host", len(values), kind))
}

// vouch stores the values that a tool's results vouch for. A reader's vouch for nothing.
func (op *Op) vouch(results func() [][]byte) error {
	found := func(c *flow.Conversation) (values []capability.Value) {
		if len(c.Vouchers) == 0 || op.authority.reader != "" {
			return nil
		}
		for _, result := range results() {
			values = append(values, c.Found(op.action.Tool, result)...)
		}
		return values
	}
	if op.guard.shadow != nil {
		if shadow := op.guard.shadowOf(op.ctx).authority; shadow != nil {
			c := shadow.conversation()
			_ = c.Vouch(op.ctx, found(c)) // as above
		}
	}
	c := op.authority.conversation()
	if err := c.Vouch(op.ctx, found(c)); err != nil {
		// Not wrapped: a denial within it would tell the caller that nothing was done.
		return fmt.Errorf("%s ran, but its result is withheld: %s", op.action.shortName(), err.Error())
	}
	return nil
}

// Labels returns those of the conversation in ctx, each with the read that brought it.
func (g *Guard) Labels(ctx context.Context) (map[string]string, error) {
	a, err := g.authenticate(ctx)
	if err != nil {
		return nil, err
	}
	return a.conversation().Labels(ctx)
}

// ClearLabel takes a label off the conversation in ctx, and logs that. It is the host's act, for when
// the model and its commands no longer have what was read, and must not be offered to an agent.
func (g *Guard) ClearLabel(ctx context.Context, name string) error {
	a, shadow, err := g.authorities(ctx)
	if err != nil {
		return err
	}
	if a.reader != "" {
		return errors.New("a reader's labels end with it")
	}
	labels, err := a.conversation().Labels(ctx)
	if _, isSet := labels[name]; err != nil || !isSet {
		others := slices.Sorted(maps.Keys(labels))
		return cmp.Or(err, fmt.Errorf("the conversation has no label %.64q, but %q", name, others))
	}
	r := recordUnder(a.grant)
	r.Kind, r.Tool, r.Reason = provenance.KindNote, flow.NoteCleared, strconv.Quote(name)
	r.Args = fmt.Appendf(nil, `{"label":%q}`, name)
	if err = g.logChain(a); err == nil {
		_, err = g.log.Commit(r)
	}
	if err != nil {
		return err
	}
	if shadow != nil {
		its, _ := shadow.conversation().Labels(ctx) // nothing about it bears on the real one
		_ = shadow.flow.Clear(ctx, name, its[name])
	}
	return a.flow.Clear(ctx, name, labels[name])
}

// Consult has a reader answer a question, with one of the choices. A reader is a sub-task that can only
// read: files, GET requests, and tools that are [ReadOnly]. The labels that it gets hold for it and stop
// with it, since all that comes back is one choice. So give it a model's context of its own, and keep nothing
// else from it. Any other answer, and the text of its error, are withheld.
func (g *Guard) Consult(
	ctx context.Context, purpose string, choices []string, reader func(context.Context) (string, error),
	requests ...capability.Request,
) (string, error) {
	if len(choices) == 0 || reader == nil {
		return "", errors.New("a reader needs a function, and the answers that it may give")
	}
	child, done, err := g.Delegate(ctx, purpose, requests...)
	if err != nil {
		return "", err
	}
	defer done()
	a := authorityOf(child) // which nothing has used but to log it
	if err := checkOnlyReads(a.grant); err != nil {
		return "", err
	}
	a.reader = cmp.Or(a.reader, a.grant.ID())
	if err := g.Note(child, flow.NoteReader, ""); err != nil {
		return "", unlogged(err)
	}
	answer, err := reader(child)
	if i := slices.Index(choices, strings.TrimSpace(answer)); err == nil && i >= 0 {
		return choices[i], nil
	}
	return "", cmp.Or(context.Cause(ctx), ErrNoAnswer)
}

// ErrNoAnswer says that a reader failed, or gave none of the answers that it may.
var ErrNoAnswer = errors.New("the reader gave none of the answers that it may")

func checkOnlyReads(grant *delegation.Grant) error {
	e := grant.Scope().Effects()
	sends := slices.ContainsFunc(e.Net, func(rule string) bool { return !strings.HasPrefix(rule, "GET ") })
	if sends || e.AnyProgram || len(e.Programs)+len(e.Write.Roots())+len(e.Delete.Roots()) > 0 {
		return errors.New("a reader can be granted only files to read, GET requests and tools")
	}
	return nil
}
