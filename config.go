package writlet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/keyfile"
	"github.com/writlet/writlet/internal/undo"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/nettool"
)

// Config says where a [Host] gets its authority and keeps its state. The zero
// Config is the default policy in the current folder.
//
// Authority comes from one of Policy, Token with Key, or [Config.OpenWith]. Nothing
// is loaded from the workspace unless it is named here.
type Config struct {
	// Policy is a policy file, for which a new token is issued.
	Policy string
	// Also adds to the policy, the default one included, as [capability.Merge] does.
	Also []capability.Request
	// Token and Key are the files of a token and of its holder's private key.
	Token, Key string

	// Trust is a file of issuers to trust besides the local one, as
	// [delegation.ParseAnchors] reads it.
	Trust string
	// Audience is the name by which tokens and proofs may address this host.
	Audience string

	// Workspace is where relative paths start. It defaults to the current folder.
	Workspace string
	// Home is the state folder. It defaults to $WRITLET_HOME, and then to the
	// platform's folder for user state.
	Home string
	// Store holds revocations and budgets. It defaults to one in Home, and
	// otherwise stays the caller's to close.
	Store delegation.Store
	// Exec and Net set up commands and the network. Their zero values suit most.
	// Net holds for commands too, in place of Exec.Net.
	Exec exectool.Config
	Net  nettool.Config

	// Staged holds back what file tools and commands change: see [Host.Stage].
	Staged bool
	// NoUndo keeps nothing of what is changed or deleted, so that [Host.Undo] cannot work.
	NoUndo bool

	// Approve answers for the calls that the policy marks with "ask", for instance
	// [tools.Prompt]. The user's approver key signs each yes. With none, such
	// calls are denied.
	Approve func(context.Context, tools.Question) (bool, error)
	// OnAccessRequest decides whether a delegated task gets more that it asks
	// for: see [tools.Guard.RequestAccess].
	OnAccessRequest func(context.Context, tools.AccessRequest) (bool, error)
}

// Open issues a token for a policy file, or for the default policy if the name is
// empty, with the current folder as the workspace.
func Open(policyFile string) (*Host, error) { return Config{Policy: policyFile}.Open() }

// Open returns a host that holds the configured authority.
func (c Config) Open() (*Host, error) { return c.open(nil) }

// OpenWith is [Config.Open] for a policy written in Go: it issues a token for the
// requests, under the default protections. With none, it grants nothing.
func (c Config) OpenWith(requests ...capability.Request) (*Host, error) {
	request, err := capability.Merge(slices.Concat(requests, c.Also)...)
	if err != nil {
		return nil, err
	}
	return c.open(&request)
}

func (c Config) open(request *capability.Request) (*Host, error) {
	dir, err := home.Find(c.Home)
	if err != nil {
		return nil, err
	}
	// Input is read first, so that a mistake in it leaves no state behind.
	token, err := c.source(request)
	if err != nil {
		return nil, err
	}
	var anchors []delegation.Anchor
	if c.Trust != "" {
		if anchors, err = keyfile.ReadAnchors(c.Trust); err != nil {
			return nil, err
		}
	}
	if c.Exec.Stage != nil {
		return nil, errors.New("a host has its own stages: set Staged, and not Exec.Stage")
	}
	h := &Host{home: dir, usesDefault: request == nil && c.Policy == "" && c.Token == ""}
	if err := h.open(c, anchors, token); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// A source is the token to hold: a chain, or else the terms on which to issue one.
type source struct {
	key   *delegation.Key
	chain delegation.Chain
	terms *delegation.Terms
}

func (c Config) source(request *capability.Request) (source, error) {
	switch {
	case (c.Token == "") != (c.Key == ""):
		return source{}, errors.New("a token and its holder's key go together")
	case c.Token != "" && (c.Policy != "" || request != nil || len(c.Also) > 0), c.Policy != "" && request != nil:
		return source{}, errors.New("authority comes from one source: a policy or a token, not both")
	case c.Token != "":
		chain, err := keyfile.ReadChain(c.Token)
		if err != nil {
			return source{}, err
		}
		key, err := keyfile.Read(c.Key)
		return source{key: key, chain: chain}, err
	}
	terms, err := c.terms(request)
	return source{key: delegation.GenerateKey(), terms: &terms}, err
}

func (c Config) terms(request *capability.Request) (delegation.Terms, error) {
	workspace := cmp.Or(c.Workspace, ".")
	if request != nil {
		scope, err := policy.Resolve(*request, workspace)
		return delegation.Terms{Scope: scope, Limits: request.Limits, TTL: request.TTL}, err
	}
	p, purpose := policy.Default(), "default policy"
	if c.Policy != "" {
		var err error
		if p, err = policy.Load(c.Policy); err != nil {
			return delegation.Terms{}, err
		}
		purpose = fmt.Sprintf("policy %+q", c.Policy)
	}
	p, err := p.With(c.Also...)
	if err != nil {
		return delegation.Terms{}, err
	}
	scope, err := p.Resolve(workspace)
	return delegation.Terms{Purpose: purpose, Scope: scope, Limits: p.Request().Limits, TTL: p.Request().TTL}, err
}

func (h *Host) open(c Config, anchors []delegation.Anchor, token source) error {
	issuer, err := h.home.Issuer()
	if err != nil {
		return err
	}
	h.store = c.Store
	if h.store == nil {
		if h.store, err = delegation.OpenFolderStore(h.home.Store()); err != nil {
			return err
		}
	}
	anchors = append(anchors, issuer.Anchor())
	verifier, err := delegation.NewVerifier(delegation.Config{Anchors: anchors, Audience: c.Audience, Store: h.store})
	if err != nil {
		return err
	}
	if h.log, err = provenance.Open(h.home.Log(), provenance.Config{KeyDir: h.home.Keys()}); err != nil {
		return err
	}
	if !c.NoUndo {
		if h.undo, err = undo.Open(h.home.Undo(), h.noteUndo); err != nil {
			return err
		}
	}
	c.Exec.CacheDir = cmp.Or(c.Exec.CacheDir, home.CacheDir())
	if h.guard, err = h.newGuard(c, verifier); err != nil {
		return err
	}
	if err := h.openFiles(c.Staged); err != nil {
		return err
	}
	c.Exec.Stage = h.stage
	c.Exec.Net = c.Net
	h.runner = exectool.New(h.guard, c.Exec)
	h.transport = nettool.New(h.guard, c.Net)

	if token.terms != nil {
		if token.chain, err = delegation.Issue(issuer, token.key.Public(), *token.terms); err != nil {
			return err
		}
	}
	ctx, _, err := h.guard.Hold(context.Background(), token.chain, token.key)
	h.grant = tools.GrantFrom(ctx)
	return err
}

func (h *Host) newGuard(c Config, verifier *delegation.Verifier) (*tools.Guard, error) {
	named := func(files ...string) []string {
		return slices.DeleteFunc(files, func(name string) bool { return name == "" })
	}
	config := tools.Config{
		Verifier: verifier, Log: h.log, Undo: h.undo, Workspace: c.Workspace, OnAccessRequest: c.OnAccessRequest,
		Hidden:   named(string(h.home), c.Exec.CacheDir, c.Key, c.Token),
		ReadOnly: named(c.Policy, c.Trust), StateDir: string(h.home),
	}
	if c.Approve != nil {
		key, err := h.home.Approver()
		if err != nil {
			return nil, err
		}
		config.Approver = tools.NewApprover(key, c.Approve)
	}
	return tools.NewGuard(config)
}

// Reissue issues a token for the default policy and the requests, which take the place of
// [Config.Also], and has later calls under ctx use it: see [tools.Guard.Replace]. ctx must come
// from [Host.Context]. A new token would have new budgets, so neither may have any.
func (h *Host) Reissue(ctx context.Context, also ...capability.Request) error {
	terms, err := Config{Workspace: h.guard.Workspace(), Also: also}.terms(nil)
	if err != nil {
		return err
	}
	if !h.usesDefault || len(terms.Limits.Budgets)+len(h.grant.Limits().Budgets) > 0 {
		return errors.New("only a host with the default policy, and no budget, can issue anew")
	}
	issuer, err := h.home.Issuer()
	if err != nil {
		return err
	}
	key := delegation.GenerateKey()
	chain, err := delegation.Issue(issuer, key.Public(), terms)
	if err != nil {
		return err
	}
	held, end, err := h.guard.Hold(context.Background(), chain, key)
	if err != nil {
		return err
	}
	h.grant.OnEnd(end)
	return h.guard.Replace(ctx, tools.GrantFrom(held))
}
