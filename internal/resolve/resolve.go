// Package resolve turns a request into a scope, by looking at this machine.
//
//   - Paths and programs are resolved once, here. Nothing in the workspace adds a
//     grant: a path that starts there, or goes through a symlink there, must end there.
//   - An issued scope carries the default protections, and a narrowed one all the
//     exceptions of its parent.
//
// It knows no file format. A fault names its part of the request, in an [*Error].
package resolve

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/git"
)

// Issue is [Resolver.Issue] for one request.
func Issue(req capability.Request, workspace string) (capability.Scope, error) {
	r, err := New(workspace)
	if err != nil {
		return capability.Scope{}, err
	}
	return r.Issue(req)
}

// A Resolver reads requests against one look at the machine. It is for one short
// job in one goroutine.
type Resolver struct {
	Workspace, Home string // real paths; Home is "" if there is none
	Repo            git.Repository
	View            disk.View
	// PolicyFile, if it is set, is read-only in every scope.
	PolicyFile string

	// externalGit is the git folder of a workspace that is a linked worktree or a
	// submodule. Of all that the repository names, only this may add to a grant.
	externalGit string
	listings    map[string][]fs.DirEntry
}

// New returns a Resolver whose relative paths start at workspace, where "" is the
// current folder.
func New(workspace string) (*Resolver, error) {
	r := &Resolver{listings: map[string][]fs.DirEntry{}}
	dir, err := filepath.Abs(workspace)
	if err != nil {
		return nil, fmt.Errorf("the workspace: %w", err)
	}
	at, err := r.View.Resolve(dir)
	if err != nil {
		return nil, fmt.Errorf("the workspace: %w", err)
	}
	if !at.IsDir() {
		return nil, fmt.Errorf("the workspace %q is not a folder", dir)
	}
	r.Workspace = at.Path
	if at, err := r.View.Resolve(homeFolder()); err == nil {
		r.Home = at.Path
	}
	r.Repo = git.Find(&r.View, r.Workspace)
	if r.Repo.Top == r.Workspace && r.Repo.IsExternal(&r.View) {
		r.externalGit = r.Repo.Common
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

// HoldsHome reports whether the workspace takes in the home folder.
func (r *Resolver) HoldsHome() bool {
	return filepath.Dir(r.Workspace) == r.Workspace || disk.Within(r.Workspace, r.Home)
}

// List returns the entries of a folder, which is in a token's form.
func (r *Resolver) List(dir string) ([]fs.DirEntry, error) {
	if entries, ok := r.listings[dir]; ok {
		return entries, nil
	}
	entries, err := os.ReadDir(disk.FromToken(dir))
	if err == nil {
		r.listings[dir] = entries
	}
	return entries, err
}

// Issue returns the scope of a root token: what req asks for, the built-in tools
// that this implies, and the default protections.
func (r *Resolver) Issue(req capability.Request) (capability.Scope, error) {
	if err := Validate(req); err != nil {
		return capability.Scope{}, err
	}
	files, err := r.files(req)
	if err != nil {
		return capability.Scope{}, err
	}
	if err := r.protect(&files, req.Unprotect); err != nil {
		return capability.Scope{}, err
	}
	e, err := r.effects(req, files, nil)
	if err != nil {
		return capability.Scope{}, err
	}
	if Runs(req) {
		if err := r.issueExec(&e, req, files); err != nil {
			return capability.Scope{}, err
		}
	}
	tools := toolsOf(req, builtin.Implied(e))
	for name, args := range tools {
		if args == nil {
			tools[name] = capability.AnyArgs()
		}
	}
	scope, err := e.Scope(tools)
	if err != nil {
		return scope, err
	}
	return r.withFlow(scope, req, scope)
}

// toolsOf returns the tools that req names or implies, less those it leaves out.
func toolsOf(req capability.Request, implied []string) map[string]capability.Args {
	tools := map[string]capability.Args{}
	for _, name := range implied {
		tools[name] = nil
	}
	maps.Copy(tools, req.Tools)
	for _, name := range req.Without {
		delete(tools, capability.Reserved+builtin.ShortName(name))
	}
	return tools
}
