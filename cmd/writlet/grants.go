package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/resolve"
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
		if requests, err = unprotecting(flagged, globalFlag(cmd, "workspace")); err != nil {
			return nil, nil, err
		}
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
		return keptReadOnly(requests), nil, nil
	}
	state, workspace, err := stateAndWorkspace(cmd)
	if err == nil {
		saved, err = savedGrants(state, workspace)
	}
	if err != nil {
		return nil, nil, err
	}
	more, err := requestsOf(saved)
	return keptReadOnly(append(requests, more...)), saved, err
}

// unprotecting lifts the default protection of what flags name. Those beneath a folder stay.
func unprotecting(r capability.Request, workspace string) ([]capability.Request, error) {
	resolver, err := resolve.New(workspace)
	if err != nil {
		return nil, err
	}
	hidden, _, err := resolver.Protections(nil, false)
	if err != nil {
		return nil, err
	}
	open, err := capability.NewPathSet([]string{"/"}, hidden...)
	if err != nil {
		return nil, err
	}
	reads := capability.Request{Read: r.Read}
	for _, name := range r.Read {
		root, err := resolver.Root(name) // what cannot be granted is told of on issuing
		if err == nil && !open.Contains(path.Clean(root), strings.HasSuffix(root, "/")) {
			reads.Read = append(reads.Read, disk.FromToken(root))
			reads.Unprotect = append(reads.Unprotect, pathglob.Escape(disk.FromToken(root)))
		}
	}
	r.Read = nil
	for _, name := range r.Write {
		r.Unprotect = append(r.Unprotect, pathglob.Escape(name))
	}
	return []capability.Request{r, reads}, nil
}

// keptReadOnly adds that what is unprotected only to be read stays unchanged, even in a write grant.
func keptReadOnly(requests []capability.Request) []capability.Request {
	var toRead, toChange []string
	for _, r := range requests {
		for _, pattern := range r.Unprotect {
			isIt := func(name string) bool { return pathglob.Escape(filepath.Clean(name)) == filepath.Clean(pattern) }
			if slices.ContainsFunc(r.Read, isIt) && !slices.ContainsFunc(slices.Concat(r.Write, r.Edit), isIt) {
				toRead = append(toRead, filepath.Clean(pattern))
			} else {
				toChange = append(toChange, filepath.Clean(pattern))
			}
		}
	}
	if toRead = slices.DeleteFunc(toRead, func(p string) bool { return slices.Contains(toChange, p) }); len(toRead) > 0 {
		requests = append(requests, capability.Request{ReadOnly: toRead})
	}
	return requests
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
		if errors.Is(err, delegation.ErrExpired) || errors.Is(err, delegation.ErrRevoked) ||
			errors.Is(err, delegation.ErrEnded) {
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
