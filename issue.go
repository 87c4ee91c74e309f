package writlet

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/tools"
)

// An Identity says for whom a conversation is held, and where.
//
// The subject and claims reach questions, records, slog and spans.
type Identity struct {
	// Subject is the person or account, and Claims what the host says of it, such as
	// its "tenant". Both are signed into the token, and no child can change them.
	Subject string
	Claims  map[string]string
	// Conversation keeps labels and vouched values under that name, for later tokens too. It must be
	// unique among all of the issuer's. Without one, they end with the token.
	Conversation string
	// Workspace is where relative paths start, in the policy and in calls. It defaults to the host's.
	Workspace string
}

var errNoPolicy = errors.New("this host holds a token, and has no policy to issue from")

// Issue signs a new root token from the host's policy, for one conversation, and returns a
// context that carries it. Any requests narrow it, as they do in [Host.Delegate].
//
// The host's tools serve all such tokens, and the host outlasts them. They share no budget,
// but for the quotas that have a By. Call done when the conversation is over. On an error,
// the context carries no authority and done does nothing.
func (h *Host) Issue(
	ctx context.Context, id Identity, requests ...capability.Request,
) (held context.Context, done func(), err error) {
	terms, err := h.termsFor(id)
	if err != nil {
		return tools.WithGrant(ctx, nil), func() {}, err
	}
	held, done, err = h.issue(ctx, terms, id.Workspace)
	if err != nil || len(requests) == 0 {
		return held, done, err
	}
	held, endChild, err := h.guard.Delegate(held, "conversation", requests...)
	if err != nil {
		done()
		return held, endChild, err
	}
	endRoot := done
	return held, func() {
		endChild()
		endRoot()
	}, nil
}

func (h *Host) termsFor(id Identity) (delegation.Terms, error) {
	policies := h.policies.Load()
	if policies.main == nil {
		return delegation.Terms{}, errNoPolicy
	}
	if id.Workspace != "" && h.stage != nil {
		if at, err := disk.Resolve(id.Workspace); err != nil || at.Path != h.guard.Workspace() {
			return delegation.Terms{}, errors.New("a host that stages changes has one workspace; open a host for each")
		}
	}
	workspace := cmp.Or(id.Workspace, h.guard.Workspace())
	return policies.main.terms(workspace,
		capability.Identity{Subject: id.Subject, Claims: id.Claims, Conversation: id.Conversation})
}

// issue signs a root that ends when it expires or the host is closed, if not before.
func (h *Host) issue(ctx context.Context, terms delegation.Terms, workspace string) (context.Context, func(), error) {
	terms.Issuer = h.config.Issuer
	held, done, err := h.guard.Issue(ctx, h.trust.signer(), terms, workspace)
	if err != nil {
		return held, done, err
	}
	grant := tools.GrantFrom(held)
	if !h.issued.add(grant) {
		done()
		return tools.WithGrant(ctx, nil), func() {}, errors.New("the host is closed")
	}
	return held, done, nil
}

// A grantSet holds the tokens that a host has issued, until each ends.
type grantSet struct {
	mu       sync.Mutex
	grants   map[*delegation.Grant]struct{}
	isClosed bool
}

// forgetAfter is how long after its expiry a token that nobody ended is let go. Until then,
// its calls are refused as expired, which says more than that it has ended.
const forgetAfter = time.Hour

func (s *grantSet) add(grant *delegation.Grant) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed {
		return false
	}
	if s.grants == nil {
		s.grants = map[*delegation.Grant]struct{}{}
	}
	s.grants[grant] = struct{}{}
	timer := time.AfterFunc(time.Until(grant.Links()[0].Expires)+forgetAfter, grant.End)
	grant.OnEnd(func() {
		timer.Stop()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.grants, grant)
	})
	return true
}

func (s *grantSet) close() {
	s.mu.Lock()
	grants := s.grants
	s.grants, s.isClosed = nil, true
	s.mu.Unlock()
	var ending sync.WaitGroup
	for grant := range grants {
		ending.Go(grant.End)
	}
	ending.Wait()
}

// Reissue issues a token for the default policy and the requests, which take the place of
// [Config.Also], and has later calls under ctx use it: see [tools.Guard.Replace]. ctx must come
// from [Host.Context]. It expires no later than the first. A new token would have new
// budgets, so neither may have any.
func (h *Host) Reissue(ctx context.Context, also ...capability.Request) error {
	if err := h.grant.Err(ctx); err != nil { // the host may have no token of its own
		return err
	}
	if tools.HeldLinks(ctx)[0] != h.grant.ID() {
		return errors.New("only the host's own token, from Host.Context, can be issued anew")
	}
	rules, err := loadRules("", nil, also)
	if err != nil {
		return err
	}
	terms, err := rules.terms(h.guard.Workspace(), h.grant.Identity())
	if err != nil {
		return err
	}
	labels, _ := terms.Scope.Intersect(h.grant.Scope()).Flow()
	if !h.usesDefault || limit.Counts(terms.Limits) || limit.Counts(h.grant.Limits()) || len(labels) > 0 {
		return errors.New("only a host with the default policy, and no budget or label, can issue anew")
	}
	// It stops with the first token, so it must not claim to last longer.
	left := max(time.Second, h.grant.Links()[0].Expires.Sub(time.Now().Truncate(time.Second)))
	terms.TTL = min(cmp.Or(terms.TTL, left), left)
	held, _, err := h.issue(context.Background(), terms, "")
	if err != nil {
		return err
	}
	grant := tools.GrantFrom(held)
	if err = h.guard.Replace(ctx, grant); err != nil {
		grant.End()
	}
	return err
}

// shadowGrant issues a token for the shadow policy that no guard accepts. Its issuer has a
// name of its own, so that its totals are kept apart from the real ones.
func (h *Host) shadowGrant(ctx context.Context) (*delegation.Grant, error) {
	grant := tools.GrantFrom(ctx)
	terms, err := h.policies.Load().shadow.terms(h.guard.WorkspaceOf(ctx), grant.Identity())
	if err != nil {
		return nil, err
	}
	terms.Issuer = "shadow:" + grant.Anchor().Issuer
	terms.TTL = min(max(time.Second, time.Until(grant.Links()[0].Expires)), delegation.MaxTTL)
	key := delegation.GenerateKey()
	anchor := delegation.Anchor{Issuer: terms.Issuer, Key: key.Public()}
	verifier, err := delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{anchor}, Store: h.store})
	if err != nil {
		return nil, err
	}
	return verifier.Issue(ctx, key, terms)
}
