package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/resolve"
	"github.com/writlet/writlet/internal/toolchain"
)

func newPolicyAllow() *cobra.Command {
	cmd := &cobra.Command{
		Use: "allow GRANT | --list | --remove N", Args: arguments(0, 1),
		Short: "Add a grant to the default policy, for this workspace",
		Long: `Add a grant, as a denial prints it, to the default policy of this workspace and the folders beneath it.
It is kept in the state folder, and holds wherever no policy or token is named. A running "serve" takes it up.`,
		Example: `  writlet policy allow '{files: {read: ["/srv/data/"]}}'`,
	}
	list := cmd.Flags().Bool("list", false, "list the grants that hold here")
	remove := cmd.Flags().Int("remove", 0, "remove the grant that --list shows as number `N`")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		chosen := slices.DeleteFunc([]bool{len(args) > 0, *list, cmd.Flag("remove").Changed}, func(b bool) bool {
			return !b
		})
		if len(chosen) != 1 {
			return usageError(cmd, errors.New("give one of GRANT, --list and --remove"))
		}
		state, workspace, err := stateAndWorkspace(cmd)
		if err != nil {
			return err
		}
		if len(args) > 0 {
			return allow(cmd, state, workspace, args[0])
		}
		saved, err := savedGrants(state, workspace)
		switch {
		case err != nil:
			return err
		case *list && *asJSON:
			return printJSON(cmd, struct {
				Grants []savedGrant `json:"grants"`
			}{append([]savedGrant{}, saved...)})
		case *list:
			for i, g := range saved {
				printLine(cmd, "%d  %s  in %s", i+1, g.Grant, g.Workspace)
			}
			return nil
		case *remove < 1 || *remove > len(saved):
			return fmt.Errorf("there is no grant %d here; see --list", *remove)
		}
		g := saved[*remove-1]
		err = state.ChangeGrants(g.Workspace, func(texts []string) ([]string, error) {
			return slices.DeleteFunc(texts, func(text string) bool { return text == g.Grant }), nil
		})
		if err != nil {
			return err
		}
		printLine(cmd, "removed %s", g.Grant)
		cmd.PrintErrln(`writlet: a running "serve" stops the jobs that had it; ` +
			`a running "run" or "proxy" keeps it until it ends`)
		return nil
	}
	return cmd
}

func stateAndWorkspace(cmd *cobra.Command) (home.Dir, string, error) {
	state, err := home.Find("")
	if err != nil {
		return "", "", err
	}
	workspace, err := disk.Resolve(globalFlag(cmd, "workspace"))
	return state, workspace.Path, err
}

type savedGrant struct {
	Workspace string `json:"workspace"`
	Grant     string `json:"grant"`
}

func savedGrants(state home.Dir, workspace string) (all []savedGrant, err error) {
	saved, err := state.Grants(workspace)
	for _, s := range saved {
		for _, text := range s.Grants {
			all = append(all, savedGrant{s.Workspace, text})
		}
	}
	return all, err
}

// requestsOf reads saved grants. Their paths were real ones, so a symlink there now may be a command's.
func requestsOf(saved []savedGrant, workspace string) (requests []capability.Request, err error) {
	for i, g := range saved {
		p, err := policy.Parse("saved grant "+strconv.Itoa(i+1), []byte(g.Grant))
		if err != nil {
			return nil, err
		}
		request := p.Request()
		for _, list := range pathLists(&request) {
			request.Real = append(request.Real, *list...)
		}
		if request.Toolchains != nil { // a list would take the place of the default
			request.Toolchains = append(toolchain.NewHost(workspace).Installed(), request.Toolchains...)
		}
		requests = append(requests, request)
	}
	return requests, nil
}

func allow(cmd *cobra.Command, state home.Dir, workspace, text string) error {
	// The whole of a denial may have been pasted.
	if _, hint, isDenial := strings.Cut(text, "it would pass with the grant "); isDenial {
		text = hint[:strings.LastIndex(hint, "}")+1]
	}
	p, err := policy.Parse("the grant", []byte(text))
	if err != nil {
		return err
	}
	request := p.Request()
	if takesAway(request) {
		return errors.New("only what adds to a policy can be saved; " +
			"put limits, deny, readonly and rules for built-in tools in a file, for -p")
	}
	if request, err = pinned(request, workspace); err != nil {
		return err
	}
	if text = request.String(); text == "{}" {
		return errors.New("the grant is empty")
	}
	saved, err := savedGrants(state, workspace)
	if err != nil {
		return err
	}
	if !slices.Contains(saved, savedGrant{workspace, text}) {
		saved = append(saved, savedGrant{workspace, text})
	}
	// Whatever would stop later runs is refused now.
	requests, err := requestsOf(saved, workspace)
	if err != nil {
		return err
	}
	whole, err := policy.Default().With(requests...)
	if err == nil {
		_, err = whole.Resolve(workspace)
	}
	if err != nil {
		return err
	}
	err = state.ChangeGrants(workspace, func(texts []string) ([]string, error) {
		return append(slices.DeleteFunc(texts, func(other string) bool { return other == text }), text), nil
	})
	if err != nil {
		return err
	}
	printLine(cmd, "allowed in %s: %s", workspace, text)
	findings, _ := p.Lint(workspace) // it is advice
	isUrgent := func(f policy.Finding) bool { return f.Fails() && f.Rule != "no-effect" }
	for _, f := range slices.DeleteFunc(findings, func(f policy.Finding) bool { return !isUrgent(f) }) {
		cmd.PrintErrln("writlet: warning:", printableLines(f.Message))
	}
	return nil
}

// takesAway reports whether the default policy could allow less with r than without.
func takesAway(r capability.Request) bool {
	for name, args := range r.Tools {
		if strings.HasPrefix(name, capability.Reserved) && args != nil {
			return true
		}
	}
	return len(r.Deny)+len(r.ReadOnly)+len(r.Without) > 0 || r.TTL != 0 ||
		!r.Limits.IsZero()
}

func pathLists(r *capability.Request) []*[]string {
	return []*[]string{&r.Read, &r.Write, &r.Edit, &r.Sockets}
}

// anchored returns a request whose paths mean the same from any folder as they do from dir.
func anchored(r capability.Request, dir string) capability.Request {
	from := func(dir, path string) string {
		if path == "" || path == "~" || strings.HasPrefix(path, "~/") {
			return path
		}
		return disk.From(dir, path)
	}
	for _, list := range pathLists(&r) {
		*list = slices.Clone(*list)
		for i, path := range *list {
			(*list)[i] = from(dir, path)
		}
	}
	r.Unprotect = slices.Clone(r.Unprotect)
	for i, pattern := range r.Unprotect {
		if !resolve.IsAnyDepth(pattern) {
			r.Unprotect[i] = from(pathglob.Escape(dir), pattern)
		}
	}
	return r
}

// pinned returns a request with the real paths that a token would have, if it were issued now.
func pinned(r capability.Request, workspace string) (capability.Request, error) {
	resolver, err := resolve.New(workspace)
	if err != nil {
		return r, err
	}
	r = anchored(r, workspace)
	for _, list := range pathLists(&r) {
		realOf := resolver.Root
		if list == &r.Sockets {
			realOf = resolver.Socket
		}
		for i, path := range *list {
			root, err := realOf(path)
			if err != nil {
				return r, err
			}
			if (*list)[i] = disk.FromToken(root); strings.HasSuffix(root, "/") && root != "/" {
				(*list)[i] += "/"
			}
		}
	}
	return r, nil
}
