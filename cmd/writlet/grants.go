package main

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/resolve"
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

// additions returns all that adds to the policy: flags, an agent's preset, and saved grants. It is
// called once, since the current folder and its symlinks may change under a server.
func (a *auth) additions(cmd *cobra.Command) ([]capability.Request, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	workspace := globalFlag(cmd, "workspace")
	var given []capability.Request
	if flagged := anchored(a.added, dir); flagged.String() != "{}" {
		if given, err = unprotecting(flagged, workspace); err != nil {
			return nil, err
		}
	}
	if a.agent != nil {
		given = append(given, a.agent.Request)
	}
	if a.config.Token != "" && given != nil {
		return nil, usageError(cmd, errors.New("a token cannot be added to; issue another, or name a policy"))
	}
	if a.lasts && a.config.Token == "" {
		given = append(given, capability.TTL(delegation.MaxTTL))
	}
	a.given = given
	if a.usesDefault() {
		if a.state, workspace, err = stateAndWorkspace(cmd); err != nil {
			return nil, err
		}
		if a.saved, err = savedGrants(a.state, workspace); err != nil {
			return nil, err
		}
	}
	return a.withSaved(a.saved, workspace)
}

// withSaved returns what the command line added, and these grants.
func (a *auth) withSaved(saved []savedGrant, workspace string) ([]capability.Request, error) {
	more, err := requestsOf(saved, workspace)
	if err != nil {
		return nil, err
	}
	return a.keptReadOnly(slices.Concat(a.given, more), workspace)
}

// unprotecting lifts the default protection of what flags name. Those beneath a folder stay.
func unprotecting(r capability.Request, workspace string) ([]capability.Request, error) {
	resolver, err := resolve.New(workspace)
	if err != nil {
		return nil, err
	}
	open, err := resolver.Unprotected(nil, false)
	if err != nil {
		return nil, err
	}
	reads := capability.Request{Read: r.Read}
	for _, name := range r.Read {
		root, err := resolver.Root(name) // what cannot be granted is told of on issuing
		isDir := strings.HasSuffix(root, "/")
		if err != nil || open.Contains(path.Clean(root), isDir) {
			continue
		}
		// A symlink in the workspace must not make a harmless name lift a protection.
		full, _ := resolver.Absolute(name) // Root would have failed
		at, _ := resolver.View.Resolve(full)
		_, isSteered := at.SymlinkIn(resolver.Workspace)
		if !isSteered || !open.Contains(disk.ToToken(filepath.Clean(full)), isDir) {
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
// What nothing else protects is left as it is, since an addition takes nothing away.
func (a *auth) keptReadOnly(requests []capability.Request, workspace string) ([]capability.Request, error) {
	var toRead, toChange []string // names, and patterns
	for _, r := range requests {
		for _, pattern := range r.Unprotect {
			isIt := func(name string) bool { return pathglob.Escape(filepath.Clean(name)) == filepath.Clean(pattern) }
			i := slices.IndexFunc(r.Read, isIt)
			if i >= 0 && !slices.ContainsFunc(slices.Concat(r.Write, r.Edit), isIt) {
				toRead = append(toRead, r.Read[i])
			} else {
				toChange = append(toChange, pattern)
			}
		}
	}
	if toRead == nil {
		return requests, nil
	}
	resolver, err := resolve.New(workspace)
	if err != nil {
		return nil, err
	}
	changeable, err := resolver.Unprotected(append(toChange, a.ownUnprotect()...), true)
	if err != nil {
		return nil, err
	}
	var kept capability.Request
	for _, name := range toRead {
		root, err := resolver.Root(name) // what cannot be granted is told of on issuing
		if err != nil || !changeable.Contains(path.Clean(root), strings.HasSuffix(root, "/")) {
			kept.ReadOnly = append(kept.ReadOnly, pathglob.Escape(filepath.Clean(name)))
		}
	}
	return append(requests, kept), nil
}

// ownUnprotect returns what the policy's file unprotects. A pipe can be read only once, on issuing.
func (a *auth) ownUnprotect() []string {
	if info, err := os.Stat(a.config.Policy); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	p, err := policy.Load(a.config.Policy)
	if err != nil {
		return nil // it is told of on issuing
	}
	return p.Request().Unprotect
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
