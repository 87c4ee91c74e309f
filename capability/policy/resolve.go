package policy

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/disk"
)

// Resolve returns the scope to sign into a root token: what req asks for on this
// machine, the built-in tools that this implies, and the default protections.
// Relative paths start at workspace, where "" is the current folder.
//
// A protected path that is a symlink protects its target too. Links are looked
// for along a pattern's path, and for a pattern of any depth at the top of the
// workspace and the home folder; not further down, and not after this call.
func Resolve(req capability.Request, workspace string) (capability.Scope, error) {
	r, err := newResolver(workspace)
	if err != nil {
		return capability.Scope{}, err
	}
	return r.issue(req)
}

// A resolver reads requests against one look at the machine.
type resolver struct {
	workspace, home string // real paths; home is "" if there is none
	policyFile      string
	view            disk.View
	listings        map[string][]fs.DirEntry
}

func newResolver(workspace string) (*resolver, error) {
	r := &resolver{listings: map[string][]fs.DirEntry{}}
	dir, err := filepath.Abs(workspace)
	if err != nil {
		return nil, fmt.Errorf("the workspace: %w", err)
	}
	at, err := r.view.Resolve(dir)
	if err != nil {
		return nil, fmt.Errorf("the workspace: %w", err)
	}
	if !at.IsDir() {
		return nil, fmt.Errorf("the workspace %q is not a folder", dir)
	}
	r.workspace = at.Path
	if at, err := r.view.Resolve(homeFolder()); err == nil {
		r.home = at.Path
	}
	return r, nil
}

// homeFolder falls back on the account's, so that an empty environment does not
// leave its credentials unprotected.
func homeFolder() string {
	if dir, err := os.UserHomeDir(); err == nil && filepath.IsAbs(dir) {
		return dir
	}
	if account, err := user.Current(); err == nil {
		return account.HomeDir
	}
	return ""
}

func (r *resolver) holdsHome() bool {
	return filepath.Dir(r.workspace) == r.workspace || disk.Within(r.workspace, r.home)
}

func (r *resolver) issue(req capability.Request) (capability.Scope, error) {
	if err := validate(req); err != nil {
		return capability.Scope{}, err
	}
	repo := r.repository()
	files, err := r.files(req, repo)
	if err != nil {
		return capability.Scope{}, err
	}
	if err := r.protect(&files, req.Unprotect, repo); err != nil {
		return capability.Scope{}, err
	}
	e, err := files.effects(req)
	if err == nil {
		e, err = withGitFolder(e, files, repo, nil)
	}
	if err == nil && runs(req) {
		err = r.issueExec(&e, req, files)
	}
	if err != nil {
		return capability.Scope{}, err
	}
	tools := map[string]capability.Args{}
	for name, args := range toolsOf(req, builtin.Implied(e)) {
		if tools[name] = args; args == nil {
			tools[name] = capability.AnyArgs()
		}
	}
	return e.Scope(tools)
}

// toolsOf returns the tools that req names or implies, less those it leaves out.
func toolsOf(req capability.Request, implied []string) map[string]capability.Args {
	tools := map[string]capability.Args{}
	for _, name := range slices.Concat(implied, slices.Collect(maps.Keys(req.Tools))) {
		tools[name] = req.Tools[name]
	}
	for _, name := range req.Without {
		delete(tools, capability.Reserved+shortName(name))
	}
	return tools
}
