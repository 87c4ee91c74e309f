package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
)

// savedPeriod is how soon a server takes up a change to the saved grants.
const savedPeriod = 250 * time.Millisecond

// removalTries is how often a server tries to drop a removed grant while its token still allows calls.
// A token relies on its store's last answer for a period, so one failure may be the start of an outage.
const removalTries = 3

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

// add notes the newest token, and stops the commands of those that have a saved grant which it lacks.
func (l *issuedLinks) add(id string, saved []savedGrant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.link(id).saved = saved
	for _, link := range l.links {
		if isAnyRemoved(link.saved, saved) {
			link.stop(errRemoved)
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

func (a *auth) reissue(ctx context.Context, host *writlet.Host, saved []savedGrant) error {
	requests, err := a.withSaved(saved, host.Guard().Workspace())
	if err != nil {
		return err
	}
	return host.Reissue(ctx, requests...)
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
	tries := 0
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
		if err != nil { // the store is down, so nothing is allowed and no job runs
			tries = 0
		}
		saved, err := savedGrants(a.state, host.Guard().Workspace())
		if err == nil && !slices.Equal(saved, tried) {
			tried = saved
			err = a.reissue(ctx, host, saved)
			isLess := isAnyRemoved(held, saved)
			if isLess {
				tries++
			}
			switch {
			case isUnavailable(err) && (!isLess || tries < removalTries):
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
				held, told, tries = saved, "", 0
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
