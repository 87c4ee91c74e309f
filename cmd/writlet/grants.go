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
