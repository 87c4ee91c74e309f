package writlet

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/internal/resolve"
	"github.com/writlet/writlet/tools"
)

// policies are what a host issues from. Either may be nil.
type policies struct{ main, shadow *rules }

// rules are a policy that is ready to be issued many times.
type rules struct {
	policy  *policy.Policy
	request capability.Request
	purpose string
	// scope is not nil if the policy names nothing on this machine, and so resolves alike everywhere.
	scope *capability.Scope
}

// loadRules reads a file, or takes a request, or else the default policy.
func loadRules(file string, request *capability.Request, also []capability.Request) (r *rules, err error) {
	r = &rules{policy: policy.Default(), purpose: "default policy"}
	switch {
	case request != nil:
		r = &rules{policy: new(policy.Policy)}
		also = append([]capability.Request{*request}, also...)
	case file != "":
		r.purpose = fmt.Sprintf("policy %+q", file)
		if r.policy, err = policy.Load(file); err != nil {
			return nil, err
		}
	}
	if r.policy, err = r.policy.With(also...); err != nil {
		return nil, err
	}
	r.request = r.policy.Request()
	return r, nil
}

// check finds what would keep any token from being issued, and returns the terms for no one in particular.
func (r *rules) check(workspace string) (delegation.Terms, error) {
	terms, err := r.terms(workspace, capability.Identity{})
	if err != nil {
		return terms, err
	}
	if terms.TTL > delegation.MaxTTL {
		return terms, errors.New("a lifetime must be more than zero and at most 90 days")
	}
	q := r.request
	if len(q.Read)+len(q.Write)+len(q.Edit)+len(q.Sockets) == 0 && !resolve.Runs(q) {
		r.scope = new(terms.Scope)
	}
	_, err = limit.Bind(terms.Limits, terms.Scope)
	return terms, err
}

func (r *rules) terms(workspace string, id capability.Identity) (t delegation.Terms, err error) {
	t = delegation.Terms{Purpose: r.purpose, Identity: id, Limits: r.request.Limits, TTL: r.request.TTL}
	if r.scope != nil {
		t.Scope = *r.scope
		return t, nil
	}
	t.Scope, err = r.policy.Resolve(workspace)
	return t, err
}

// policies reads those that c names. The terms are the main one's, for the host's own token.
func (c Config) policies(request *capability.Request) (p *policies, own delegation.Terms, err error) {
	p = new(policies)
	workspace := cmp.Or(c.Workspace, ".")
	if c.Shadow != "" {
		if p.shadow, err = loadRules(c.Shadow, nil, c.Also); err == nil {
			_, err = p.shadow.check(workspace)
		}
		if err != nil {
			return nil, own, fmt.Errorf("the shadow policy: %w", err)
		}
	}
	if c.Token != "" {
		return p, own, nil
	}
	if p.main, err = loadRules(c.Policy, request, c.Also); err == nil {
		own, err = p.main.check(workspace)
	}
	own.Identity = capability.Identity{Subject: c.Subject, Claims: c.Claims}
	return p, own, err
}

// Reload reads [Config.Policy] and [Config.Shadow] again. A host from [Config.OpenWith] takes
// the requests as its policy. Tokens that are issued from now on follow it, and earlier ones keep
// their terms until they end. After an error, the policy is as it was.
func (h *Host) Reload(requests ...capability.Request) error {
	var request *capability.Request
	switch {
	case h.config.Token != "":
		return errNoPolicy
	case h.usesRequests != (len(requests) > 0):
		return errors.New("give requests if the host was opened with requests, and none if it was opened with a file")
	case h.usesRequests:
		merged, err := capability.Merge(requests...)
		if err != nil {
			return err
		}
		request = &merged
	}
	p, _, err := h.config.policies(request)
	if err != nil {
		return err
	}
	if err := h.guard.Note(tools.WithGrant(context.Background(), nil), "policy.reloaded", p.main.purpose); err != nil {
		return err
	}
	h.policies.Store(p)
	return nil
}
