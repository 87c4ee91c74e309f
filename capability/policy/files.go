package policy

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
)

// A fileGrant is the files section of a request, in a token's paths.
type fileGrant struct {
	read, write, remove []string
	denied, readOnly    []capability.Exception
	// hidden are those of denied that name a place. They hold in toolchains too,
	// where a pattern of any depth, such as "*.pem", would break them.
	hidden []capability.Exception
}

func (r *resolver) files(req capability.Request, repo repository) (fileGrant, error) {
	var g fileGrant
	roots := map[string][]string{}
	all := lists(&req)
	for _, section := range []string{"files.read", "files.write", "files.edit"} {
		for _, path := range *all[section] {
			root, err := r.root(path)
			if err != nil {
				return fileGrant{}, item{section, path}.wrap(err)
			}
			roots[section] = append(roots[section], root)
		}
	}
	g.remove = roots["files.write"]
	g.write = slices.Concat(g.remove, roots["files.edit"])
	g.read = slices.Concat(g.write, roots["files.read"])
	return g, r.except(&g, req, repo)
}

// except adds the request's own exceptions.
func (r *resolver) except(g *fileGrant, req capability.Request, repo repository) error {
	for _, pattern := range req.Deny {
		anywhere, placed, err := r.exceptions(pattern, capability.FromDeny, repo)
		if err != nil {
			return item{"files.deny", pattern}.wrap(err)
		}
		g.denied, g.hidden = append(append(g.denied, anywhere...), placed...), append(g.hidden, placed...)
	}
	for _, pattern := range req.ReadOnly {
		anywhere, placed, err := r.exceptions(pattern, capability.FromReadOnly, repo)
		if err != nil {
			return item{"files.readonly", pattern}.wrap(err)
		}
		g.readOnly = append(append(g.readOnly, anywhere...), placed...)
	}
	if r.policyFile != "" {
		g.readOnly = append(g.readOnly, r.placed(literally(r.policyFile), capability.FromReadOnly)...)
	}
	return nil
}

// effects returns the request's effects, but for exec.
func (g fileGrant) effects(req capability.Request) (capability.Effects, error) {
	read, err := capability.NewPathSet(g.read, g.denied...)
	if err != nil {
		return capability.Effects{}, err
	}
	write, err := capability.NewPathSet(g.write, slices.Concat(g.denied, g.readOnly)...)
	if err != nil {
		return capability.Effects{}, err
	}
	remove, err := capability.NewPathSet(g.remove)
	return capability.Effects{Read: read, Write: write, Delete: remove.Intersect(write), Env: req.Env, Net: req.Net, Secrets: req.Secrets}, err
}

// root resolves a granted path to a root of a path set.
func (r *resolver) root(path string) (string, error) {
	at, err := r.place(path)
	if err != nil {
		return "", err
	}
	for _, link := range at.Symlinks {
		if disk.Within(r.workspace, link.Path) && disk.Within(at.Path, link.Path) {
			return "", fmt.Errorf("%.120q leads through the link %q up to %q, which is more than it seems; to grant that, write its real path", path, link.Path, at.Path)
		}
	}
	if at.Info != nil {
		return at.Root(), nil
	}
	slashed := filepath.ToSlash(path)
	if strings.Contains("/"+slashed, "/*") {
		return "", fmt.Errorf("%.120q is a pattern, and a grant is a path; grant the folder, which covers all beneath it", path)
	}
	if strings.HasSuffix(slashed, "/") || strings.HasSuffix(slashed, "/.") {
		return disk.FolderRoot(at.Path), nil
	}
	return at.Root(), nil
}

// place resolves a granted path, which the workspace must not be able to steer.
func (r *resolver) place(path string) (disk.Place, error) {
	full, err := r.absolute(path)
	if err != nil {
		return disk.Place{}, err
	}
	at, err := r.view.Resolve(full)
	if err != nil || disk.Within(r.workspace, at.Path) {
		return at, err
	}
	if link, ok := at.SymlinkIn(r.workspace); ok {
		return at, fmt.Errorf("%.120q leads out of the workspace through the link %q, to %q; to grant that, write its real path", path, link.Path, at.Path)
	}
	if !filepath.IsAbs(path) && !inHome(path) {
		return at, fmt.Errorf("%.120q is outside the workspace; to grant it, write its absolute path, %q", path, at.Path)
	}
	return at, nil
}

func (r *resolver) absolute(path string) (string, error) {
	if !inHome(path) {
		return disk.From(r.workspace, path), nil
	}
	if r.home == "" {
		return "", errors.New(`there is no home folder for "~" to stand for; set HOME`)
	}
	return r.home + path[1:], nil
}

func inHome(path string) bool { return path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/") }

// withGitFolder gives the git folder of a worktree or submodule the access that
// it would have if it were in the workspace, as far as a parent holds it.
func withGitFolder(e capability.Effects, g fileGrant, repo repository, parent *capability.Effects) (capability.Effects, error) {
	if repo.outside == "" {
		return e, nil
	}
	marker, folder := disk.ToToken(filepath.Join(repo.top, ".git")), disk.ToToken(repo.outside)
	extend := func(roots []string, own, held capability.PathSet) []string {
		if own.Contains(marker, true) && (parent == nil || held.Contains(folder, true)) {
			// The file that points there is protected, so no parent has it to give for writing.
			lacked := func(root string) bool { return parent != nil && root == marker && !held.Contains(marker, false) }
			return append(slices.DeleteFunc(slices.Clone(roots), lacked), folder+"/")
		}
		return roots
	}
	held := cmp.Or(parent, &e)
	g.read, g.write, g.remove = extend(g.read, e.Read, held.Read), extend(g.write, e.Write, held.Write), extend(g.remove, e.Delete, held.Delete)
	return g.effects(capability.Request{Env: e.Env, Net: e.Net, Secrets: e.Secrets})
}
