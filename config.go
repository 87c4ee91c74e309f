package writlet

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/writlet/writlet/capability"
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
	// Subject and Claims say for whom the host's own token is issued. If the policy needs some
	// and none is given, the host has no token of its own, and serves those from [Host.Issue].
	Subject string
	Claims  map[string]string
	// Conversation names that token's conversation, as in an [Identity].
	Conversation string
	// Shadow is a second policy file. What it would have refused is logged, and goes ahead.
	Shadow string

	// Signer, an Ed25519 or P-256 key, signs tokens and approvals in place of the keys in Home.
	// It needs Issuer: the URI that tokens name, and under which totals and questions are kept.
	Signer crypto.Signer
	Issuer string
	// KeySets are more issuers to trust, whose keys may change.
	KeySets []KeySet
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
	// Sink is given the log's sealed records, at least once: see [provenance.Log.Ship].
	// Its failures go to [slog.Default], and delay no call.
	Sink provenance.Sink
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
	// calls are refused as pending, until [Host.Answer].
	Approve func(context.Context, tools.Question) (bool, error)
	// OnAccessRequest decides whether a delegated task gets more that it asks
	// for: see [tools.Guard.RequestAccess].
	OnAccessRequest func(context.Context, tools.AccessRequest) (bool, error)
}

// Open issues a token for a policy file, or for the default policy if the name is
// empty, with the current folder as the workspace.
func Open(policyFile string) (*Host, error) { return Config{Policy: policyFile}.Open() }

// Open returns a host that holds the configured authority.
//
// When it issues a token, these finer rules of the policy apply:
//
//   - A granted link to another part of the workspace is followed. In a pattern, a trailing "/" or
//     a leading "./" changes nothing, and one that goes through a link covers where that leads. A
//     deny that names a place holds in toolchains too.
//   - A protected link, or one directly inside a protected folder, is looked for at the top of the
//     workspace and of the home folder. A workspace beneath a read-only folder is writable. A
//     worktree's git folder keeps its hooks and config read-only.
//   - The files that git's config includes or runs are found now for the system, the user and the
//     workspace, and at each call for a nested repository.
//   - A listed program stands for its real path, and a version manager's shim for the program in
//     every installed version. Listing one on PATH makes the bin, lib and share of its prefix and
//     of its interpreter's readable, but not etc. Toolchains are never found in or through the
//     workspace.
func (c Config) Open() (*Host, error) { return c.open(nil) }

// OpenWith is [Config.Open] for a policy written in Go: it issues a token for the
// requests, under the default protections. With none, it grants nothing.
func (c Config) OpenWith(requests ...capability.Request) (*Host, error) {
	request, err := capability.Merge(requests...)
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
	if err := c.check(request); err != nil {
		return nil, err
	}
	h := &Host{home: dir, usesDefault: request == nil && c.Policy == "" && c.Token == "", usesRequests: request != nil}
	policies, own, err := c.policies(request)
	if err != nil {
		return nil, err
	}
	h.policies.Store(policies)
	var chain delegation.Chain
	var holder *delegation.Key
	if c.Token != "" {
		if chain, err = keyfile.ReadChain(c.Token); err != nil {
			return nil, err
		}
		if holder, err = keyfile.Read(c.Key); err != nil {
			return nil, err
		}
	}
	if c.Trust != "" {
		if h.trust.listed, err = keyfile.ReadAnchors(c.Trust); err != nil {
			return nil, err
		}
	}
	err = h.open(c)
	if err == nil {
		err = h.hold(own, chain, holder)
	}
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func (c Config) check(request *capability.Request) error {
	switch {
	case (c.Token == "") != (c.Key == ""):
		return errors.New("a token and its holder's key go together")
	case c.Token != "" && (c.Policy != "" || request != nil || len(c.Also) > 0), c.Policy != "" && request != nil:
		return errors.New("authority comes from one source: a policy or a token, not both")
	case c.Token != "" && !c.identity().IsZero():
		return errors.New("a token has the subject, claims and conversation that it was issued with")
	case c.Signer != nil && c.Issuer == "":
		return errNoIssuer
	case c.Exec.Stage != nil:
		return errors.New("a host has its own stages: set Staged, and not Exec.Stage")
	}
	return c.identity().Err()
}

func (c Config) identity() capability.Identity {
	return capability.Identity{Subject: c.Subject, Claims: c.Claims, Conversation: c.Conversation}
}

// hold takes up the host's own token: chain if there is a holder, and else one on those terms.
func (h *Host) hold(terms delegation.Terms, chain delegation.Chain, holder *delegation.Key) (err error) {
	ctx := context.Background()
	if holder != nil {
		ctx, _, err = h.guard.Hold(ctx, chain, holder)
	} else {
		ctx, _, err = h.issue(ctx, terms, "")
	}
	if errors.Is(err, capability.ErrNoClaim) && holder == nil && terms.Identity.IsZero() {
		return nil
	}
	h.grant = tools.GrantFrom(ctx)
	return err
}

func (h *Host) open(c Config) (err error) {
	h.store = c.Store
	if err := h.home.Make(); err != nil {
		return err
	}
	if h.store == nil {
		if h.store, err = delegation.OpenFolderStore(h.home.Store()); err != nil {
			return err
		}
	}
	c.Exec.CacheDir = cmp.Or(c.Exec.CacheDir, home.CacheDir())
	h.config = c
	// A reload must find the same files, wherever the program has gone since.
	for _, name := range []*string{&h.config.Policy, &h.config.Shadow} {
		if *name != "" {
			if *name, err = filepath.Abs(*name); err != nil {
				return err
			}
		}
	}
	if err := h.openTrust(); err != nil {
		return err
	}
	if h.log, err = provenance.Open(h.home.Log(), provenance.Config{KeyDir: h.home.Keys()}); err != nil {
		return err
	}
	if c.Sink != nil {
		report := func(err error) { slog.Warn("writlet: the log's sink failed, and will be tried again", "error", err) }
		if h.stopShipping, err = h.log.Ship(c.Sink, report); err != nil {
			return err
		}
	}
	if !c.NoUndo {
		if h.undo, err = undo.Open(h.home.Undo(), h.noteUndo); err != nil {
			return err
		}
	}
	if h.guard, err = h.newGuard(c); err != nil {
		return err
	}
	h.config.Workspace = h.guard.Workspace()
	if err := h.openFiles(c.Staged); err != nil {
		return err
	}
	c.Exec.Stage = h.stage
	c.Exec.Net = c.Net
	h.runner = exectool.New(h.guard, c.Exec)
	h.transport = nettool.New(h.guard, c.Net)
	if len(c.KeySets) > 0 {
		var ctx context.Context
		ctx, h.stopWork = context.WithCancel(context.Background())
		h.work.Go(func() { h.keepKeysFresh(ctx) })
	}
	return nil
}

func (h *Host) openTrust() (err error) {
	t, c := &h.trust, h.config
	if c.Signer != nil {
		t.key, err = delegation.NewKey(c.Signer)
	} else {
		t.key, err = h.home.Issuer()
	}
	if err != nil {
		return err
	}
	t.issuer, t.fetched = c.Issuer, make([]lapsing, len(c.KeySets))
	t.verifier, err = delegation.NewVerifier(delegation.Config{Anchors: t.anchors(), Audience: c.Audience, Store: h.store})
	if err != nil {
		return err
	}
	return h.RefreshKeys(context.Background())
}

func (h *Host) newGuard(c Config) (*tools.Guard, error) {
	named := func(files ...string) []string {
		return slices.DeleteFunc(files, func(name string) bool { return name == "" })
	}
	config := tools.Config{
		Verifier: h.trust.verifier, Log: h.log, Undo: h.undo, Workspace: c.Workspace,
		OnAccessRequest: c.OnAccessRequest,
		Hidden:          named(string(h.home), c.Exec.CacheDir, c.Key, c.Token),
		ReadOnly:        named(c.Policy, c.Shadow, c.Trust), StateDir: string(h.home),
	}
	if c.Shadow != "" {
		config.Shadow = h.shadowGrant
	}
	if c.Approve != nil {
		key, err := h.approverKey()
		if err != nil {
			return nil, err
		}
		config.Approver = tools.NewApprover(key, c.Approve)
	}
	return tools.NewGuard(config)
}
