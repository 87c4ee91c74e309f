package tools

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/internal/undo"
	"github.com/writlet/writlet/provenance"
)

// Config sets up a [Guard].
type Config struct {
	// Verifier makes the only grants that the Guard accepts. It is required.
	Verifier *delegation.Verifier
	// Log records every call. It is required, and stays the caller's to close.
	Log *provenance.Log
	// Workspace is the folder where relative paths start. It defaults to the
	// current one.
	Workspace string
	// Hidden paths cannot be read or changed, and ReadOnly ones cannot be
	// changed, whatever a token grants. List the log, the store and key files
	// under Hidden, and the policy under ReadOnly.
	Hidden, ReadOnly []string
	// StateDir is Writlet's state folder, if not the default one. Commands cannot reach it.
	StateDir string
	// Approver answers for calls that need approval. With none, they are refused as
	// pending, and their questions are kept in the store.
	Approver Approver
	// Shadow, if not nil, returns a grant for a second policy to try beside the token in ctx. What
	// that would have refused is logged, as the note "shadow.denied", and goes ahead.
	Shadow func(ctx context.Context) (*delegation.Grant, error)
	// OnAccessRequest decides on [Guard.RequestAccess]. With none, all are refused.
	OnAccessRequest func(context.Context, AccessRequest) (bool, error)
	// Undo keeps the old state of what file tools and stages change. It is set by a writlet.Host.
	Undo *undo.Store
}

// A Guard is the one path that every call takes. It is safe for concurrent use.
//
// It gates Go code and does not confine it: a wrapped function that is allowed
// to run can do whatever this process can.
type Guard struct {
	verifier   *delegation.Verifier
	log        *provenance.Log
	workspace  workspace
	stateDir   string
	protection protection
	approver   Approver
	undo       *undo.Store
	shadows    shadows

	onAccessRequest func(context.Context, AccessRequest) (bool, error)
	shadow          func(context.Context) (*delegation.Grant, error)
}

// NewGuard returns a guard for the configured verifier, log and workspace.
func NewGuard(c Config) (*Guard, error) {
	if c.Verifier == nil || c.Log == nil {
		return nil, errors.New("a guard needs a verifier and a log")
	}
	workspace, err := workspaceAt(c.Workspace)
	if err != nil {
		return nil, err
	}
	g := &Guard{
		verifier:        c.Verifier,
		log:             c.Log,
		workspace:       workspace,
		stateDir:        c.StateDir,
		approver:        c.Approver,
		undo:            c.Undo,
		onAccessRequest: c.OnAccessRequest,
		shadow:          c.Shadow,
	}
	if g.protection, err = newProtection(c.Hidden, c.ReadOnly); err != nil {
		return nil, err
	}
	return g, nil
}

// StateDir returns [Config.StateDir].
func (g *Guard) StateDir() string { return g.stateDir }

// Hides reports whether a folder, named by its real path, is out of every token's reach.
func (g *Guard) Hides(folder string) bool {
	return g.protection.readable.Covers(disk.ToToken(folder)) == capability.None
}

// Undo returns [Config.Undo], for the tools that change files.
func (g *Guard) Undo() *undo.Store { return g.undo }

// StoreID tells the guard's store of revocations and budgets from any other.
func (g *Guard) StoreID(ctx context.Context) (int64, error) { return g.verifier.StoreID(ctx) }

// Effects returns what the authority in ctx may do, less the guard's hidden and
// read-only paths. It is for laying out a sandbox, and authorises nothing.
func (g *Guard) Effects(ctx context.Context) (capability.Effects, error) {
	a, err := g.authenticate(ctx)
	if err != nil {
		return capability.Effects{}, err
	}
	return g.protection.from(a), nil
}

// Check says whether the token in ctx allows an action. It logs and charges
// nothing, asks for no approval and heeds no label, so it is for explaining and for
// filtering what is shown. To act, use [Guard.Begin].
func (g *Guard) Check(ctx context.Context, action Action) error {
	a, err := g.authenticate(ctx)
	if err == nil {
		err = g.decide(ctx, a, &action)
	}
	if label := limit.Supposed(ctx); label != "" && a != nil {
		err = checkSupposing(a.conversation(), label, action, err)
	}
	return action.named(err)
}

func (g *Guard) authenticate(ctx context.Context) (*authority, error) {
	a := authorityOf(ctx)
	switch {
	case g == nil || g.log == nil:
		return nil, errNoGuard()
	case a == nil || a.grant == nil:
		return nil, errNoToken()
	case !g.verifier.Made(a.grant):
		const rule = "the context's grant was not made by this guard's verifier"
		return nil, &capability.Denial{Code: capability.CodeInvalidToken, Rule: rule}
	}
	err := a.grant.Err(ctx)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil, context.Cause(ctx) // the store was not at fault
	}
	return a, err
}

func errNoToken() error {
	return &capability.Denial{Code: capability.CodeNoToken, Rule: "the context carries no token"}
}

func errReaderCalls() error {
	return &capability.Denial{Rule: "a reader can call only the tools that are wrapped as ReadOnly"}
}

func errNoGuard() error {
	return &capability.Denial{Rule: "there is no guard; make one with NewGuard"}
}

// decide is the one decision on an action: first its tool and arguments, and then
// its effects, to which it adds those that the arguments declare.
func (g *Guard) decide(ctx context.Context, a *authority, action *Action) error {
	if action.Tool == "" && len(action.Effects) == 0 {
		return &capability.Denial{Rule: "the action names no tool and no effect"}
	}
	if action.Tool != "" {
		if err := g.decideCall(ctx, a, action); err != nil {
			return err
		}
	}
	for _, e := range action.Effects {
		if err := g.protection.check(e.Effect); err != nil {
			return err
		}
		if err := a.grant.CheckEffect(e.Effect); err != nil {
			return e.explain(err)
		}
	}
	return nil
}

func (g *Guard) decideCall(ctx context.Context, a *authority, action *Action) error {
	call, err := capability.ParseCall(action.Tool, action.Args)
	if err != nil {
		return &capability.Denial{Code: capability.CodeArgument, Rule: err.Error(), Err: argumentError{err}}
	}
	if action.call, action.labels, err = a.given(ctx, call); err != nil {
		return err
	}
	if err := a.grant.Check(action.call); err != nil {
		return err
	}
	// Each request of fetch's is put to the token, and a reader's allows only GET.
	if a.reader != "" && !action.isReadOnly && action.Tool != builtin.Fetch {
		return errReaderCalls()
	}
	if name, isReserved := strings.CutPrefix(action.Tool, capability.Reserved); isReserved {
		if err := checkSameName(a.grant, name); err != nil {
			return err
		}
	}
	if action.bind == nil {
		return nil
	}
	// Only a caller with authority gets to have paths resolved and arguments decoded.
	declared, err := action.bind(ctx, call)
	if err != nil {
		return argumentError{err}
	}
	action.Effects = slices.Concat(action.Effects, declared)
	return nil
}

// An argumentError is a fault in a call's arguments, whatever the token.
type argumentError struct{ error }

func (e argumentError) Unwrap() error { return e.error }
