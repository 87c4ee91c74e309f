package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
)

// savedPeriod is how soon a server takes up a change to the saved grants.
const savedPeriod = 250 * time.Millisecond

var errRemoved = errors.New("the user removed a saved grant that it had")

// issuedLinks are the tokens that a host has held, by id. Jobs go on under the earlier ones.
type issuedLinks struct {
	mu    sync.Mutex
	links map[string]*issuedLink
}

type issuedLink struct {
	saved []savedGrant    // those that it has
	until context.Context // done once one of them is removed
	stop  context.CancelCauseFunc
}

// link makes one on first use, since a command can start before [issuedLinks.add]. The caller has the lock.
func (l *issuedLinks) link(id string) *issuedLink {
	if l.links == nil {
		l.links = map[string]*issuedLink{}
	}
	if l.links[id] == nil {
		until, stop := context.WithCancelCause(context.Background())
		l.links[id] = &issuedLink{until: until, stop: stop}
	}
	return l.links[id]
}

func (l *issuedLinks) until(id string) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.link(id).until
}

func (l *issuedLinks) add(id string, saved []savedGrant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.link(id).saved = saved
}

// stopBeyond stops the tokens that have a saved grant other than these.
func (l *issuedLinks) stopBeyond(saved []savedGrant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, link := range l.links {
		if isAnyRemoved(link.saved, saved) {
			link.stop(errRemoved)
		}
	}
}

func (l *issuedLinks) isStopped(ctx context.Context) bool {
	return l.until(tools.GrantFrom(ctx).ID()).Err() != nil
}

// refusing lets no tool be called while the token in held is stopped and has yet to be replaced.
func (l *issuedLinks) refusing(held context.Context, guard *tools.Guard) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			call, isCall := req.GetParams().(*mcp.CallToolParamsRaw)
			if !isCall || call == nil || !l.isStopped(held) {
				return next(ctx, method, req)
			}
			reason := cmp.Or(tools.GrantFrom(held).Err(ctx), error(&capability.Denial{
				Code: capability.CodeUnavailable, Rule: "the user removed a saved grant; try again shortly",
			}))
			result := new(mcp.CallToolResult)
			// Newer clients require this member, which only decoding can set from outside the SDK.
			_ = result.UnmarshalJSON([]byte(`{"resultType":"complete"}`))
			result.SetError(guard.Refuse(held, tools.Action{Label: fmt.Sprintf("%.128s", call.Name)}, reason))
			return result, nil
		}
	}
}

func isAnyRemoved(before, after []savedGrant) bool {
	return slices.ContainsFunc(before, func(g savedGrant) bool { return !slices.Contains(after, g) })
}

func isUnavailable(err error) bool {
	denial, ok := errors.AsType[*capability.Denial](err)
	return ok && denial.Code == capability.CodeUnavailable
}

// following tells the user if a server's token ends. Unless changed is nil, it also keeps that
// token up to date with the saved grants, and calls changed each time.
func (a *auth) following(ctx context.Context, cmd *cobra.Command, host *writlet.Host, changed func()) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	following.Go(func() { a.follow(ctx, cmd, host, changed) })
	return func() {
		cancel()
		following.Wait()
	}
}

// reissue may wait for the store, so it heeds a removal meanwhile, and gives up on grants that are out of date.
func (a *auth) reissue(ctx context.Context, host *writlet.Host, saved []savedGrant) error {
	requests, err := a.withSaved(saved, host.Guard().Workspace())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	done := make(chan error)
	go func() { done <- host.Reissue(ctx, requests...) }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(savedPeriod):
		}
		if now, err := savedGrants(a.state, host.Guard().Workspace()); err == nil {
			a.links.stopBeyond(now)
			if !slices.Equal(now, saved) {
				cancel(&capability.Denial{Code: capability.CodeUnavailable, Rule: "they have changed again"})
			}
		}
	}
}

func (a *auth) follow(ctx context.Context, cmd *cobra.Command, host *writlet.Host, changed func()) {
	const ended = "every call is refused until this server is started again"
	say := func(format string, args ...any) {
		cmd.PrintErrln("writlet:", printableLines(fmt.Sprintf(format, args...)))
	}
	tick := time.NewTicker(savedPeriod)
	defer tick.Stop()
	held, tried, told := a.saved, a.saved, ""
	a.links.add(tools.GrantFrom(ctx).ID(), held)
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		err := tools.GrantFrom(ctx).Err(ctx)
		switch {
		case errors.Is(err, delegation.ErrExpired), errors.Is(err, delegation.ErrRevoked),
			errors.Is(err, delegation.ErrEnded):
			say("%v; %s", err, ended)
			return
		case changed == nil, !a.usesDefault():
			continue
		}
		saved, err := savedGrants(a.state, host.Guard().Workspace())
		if isStopped := a.links.isStopped(ctx); err == nil && (isStopped || !slices.Equal(saved, tried)) {
			tried = saved
			err = a.reissue(ctx, host, saved)
			a.links.stopBeyond(saved)
			isLess := isStopped || isAnyRemoved(held, saved)
			switch {
			case isUnavailable(err):
				tried = held // so that it is tried again
			case err != nil && isLess: // the old token must not outlast the grant
				say("a saved grant was removed, and the rest could not be taken up: %v; %s", err, ended)
				tools.GrantFrom(ctx).End()
				return
			case err != nil:
			case isLess:
				say("a saved grant was removed, so the commands and jobs that had it are stopped")
			default:
				say("the saved grants have changed, and hold from now on")
			}
			if err == nil {
				held, told = saved, ""
				a.links.add(tools.GrantFrom(ctx).ID(), held)
				changed()
			}
		}
		if err != nil && err.Error() != told && ctx.Err() == nil {
			told = err.Error()
			say("the saved grants could not be taken up: %v", err)
		}
	}
}
