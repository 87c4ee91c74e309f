package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/tools"
)

// addingFlags gives cmd the flags that add to its policy.
func (a *auth) addingFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&a.added.Read, "read", nil, "also grant reading `PATH`")
	flags.StringArrayVar(&a.added.Write, "write", nil, "also grant changing `PATH`")
	flags.StringArrayVar(&a.added.Net, "net", nil, "also grant `HOST`, or any other rule of net.allow")
	flags.StringArrayVar(&a.added.Env, "env", nil, "also let commands see the variable `NAME`")
	flags.StringArrayVar(&a.added.Sockets, "socket", nil, "also let commands connect to the Unix socket at `PATH`")
	// The key of a token that is issued here never leaves this process, so it need not expire before that ends.
	a.lasts = true
}

// usesDefault reports whether the authority is the default policy's, which saved grants add to.
func (a *auth) usesDefault() bool {
	return a.config.Policy == "" && a.config.Token == "" && !a.powerless
}

// additions returns all that adds to the policy: flags, an agent's preset, and saved grants.
func (a *auth) additions(cmd *cobra.Command) (requests []capability.Request, saved []savedGrant, err error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, nil, err
	}
	if flagged := anchored(a.added, dir); flagged.String() != "{}" {
		requests = append(requests, unprotecting(flagged))
	}
	if a.agent != nil {
		requests = append(requests, a.agent.Request)
	}
	if a.config.Token != "" && requests != nil {
		return nil, nil, usageError(cmd, errors.New("a token cannot be added to; issue another, or name a policy"))
	}
	if a.lasts && a.config.Token == "" {
		requests = append(requests, capability.TTL(delegation.MaxTTL))
	}
	if !a.usesDefault() {
		return requests, nil, nil
	}
	state, workspace, err := stateAndWorkspace(cmd)
	if err == nil {
		saved, err = savedGrants(state, workspace)
	}
	if err != nil {
		return nil, nil, err
	}
	more, err := requestsOf(saved)
	return append(requests, more...), saved, err
}

// unprotecting lifts the default protection of what flags name. Those beneath a folder stay.
func unprotecting(r capability.Request) capability.Request {
	r.Unprotect = slices.Clone(r.Write)
	for _, path := range r.Read {
		if info, err := os.Stat(path); err == nil && !info.IsDir() && !slices.Contains(r.Write, path) {
			r.Unprotect = append(r.Unprotect, path)
			r.ReadOnly = append(r.ReadOnly, pathglob.Escape(path))
		}
	}
	return r
}

// savedPeriod is how soon a server takes up a change to the saved grants.
const savedPeriod = 250 * time.Millisecond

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

func (a *auth) follow(ctx context.Context, cmd *cobra.Command, host *writlet.Host, changed func()) {
	say := func(format string, args ...any) {
		cmd.PrintErrln("writlet:", printableLines(fmt.Sprintf(format, args...)))
	}
	tick := time.NewTicker(savedPeriod)
	defer tick.Stop()
	held, told := a.saved, ""
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		err := tools.GrantFrom(ctx).Err(ctx)
		if errors.Is(err, delegation.ErrExpired) || errors.Is(err, delegation.ErrRevoked) {
			say("%v; every call is refused until this server is started again", err)
			return
		}
		if changed == nil {
			continue
		}
		requests, saved, err := a.additions(cmd)
		if err == nil && !slices.Equal(saved, held) {
			held = saved
			if err = host.Reissue(ctx, requests...); err == nil {
				say("the saved grants have changed, and hold from now on")
				changed()
			}
		}
		if err != nil && err.Error() != told && ctx.Err() == nil {
			told = err.Error()
			say("the saved grants could not be taken up: %v", err)
		}
	}
}

// howToAllow returns the one step that lifts some denials, or "" if there is none.
func (a *auth) howToAllow(cmd *cobra.Command, denials []*capability.Denial) string {
	var missing []capability.Request
	isProtected := false
	for _, d := range denials {
		// A protection is lifted by a choice of its own, and never along with what is harmless.
		if hint := d.Hint(); hint != nil && len(hint.Unprotect) > 0 {
			isProtected = true
		} else if hint != nil {
			missing = append(missing, *hint)
		}
	}
	all, err := capability.Merge(missing...)
	switch {
	case err != nil || !a.usesDefault() || missing == nil && !isProtected:
		return ""
	case missing == nil:
		return `if you mean to lift a protection, give its grant to "writlet policy allow"`
	}
	line := "writlet policy allow " + shellQuoted(all.String())
	if workspace := globalFlag(cmd, "workspace"); workspace != "" && workspace != "." {
		line += " -C " + shellQuoted(workspace)
	}
	return "to allow that here from now on: " + line
}

func shellQuoted(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
