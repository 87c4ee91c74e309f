package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
)

// A fileGrant is the files section of a request, in a token's paths.
type fileGrant struct {
	read, write, remove []string
	sockets             []string
	denied, readOnly    []capability.Exception
	// hidden are those of denied that name a place. They hold in toolchains too,
	// where a pattern of any depth, such as "*.pem", would break them.
	hidden []capability.Exception
}

// files resolves the request's paths and its own exceptions.
func (r *Resolver) files(req capability.Request) (fileGrant, error) {
	roots := map[string][]string{}
	all := Lists(&req)
	for _, section := range []string{"files.read", "files.write", "files.edit"} {
		for _, path := range *all[section] {
			root, err := r.Root(path)
			if err != nil {
				return fileGrant{}, &Error{section, path, err}
			}
			roots[section] = append(roots[section], root)
		}
	}
	g := fileGrant{remove: roots["files.write"]}
	g.write = slices.Concat(g.remove, roots["files.edit"])
	g.read = slices.Concat(g.write, roots["files.read"])

	for _, path := range req.Sockets {
		socket, err := r.Socket(path)
		if err != nil {
			return fileGrant{}, &Error{"exec.sockets", path, err}
		}
		g.sockets = append(g.sockets, socket)
	}
	for _, section := range []string{"files.read", "files.write", "files.edit", "exec.sockets"} {
		for _, path := range *all[section] {
			if err := r.checkNotSteered(path, g.write, slices.Contains(req.Real, path)); err != nil {
				return fileGrant{}, &Error{section, path, err}
			}
		}
	}
	for _, pattern := range req.Deny {
		anywhere, placed, err := r.Exceptions(pattern, capability.FromDeny)
		if err != nil {
			return fileGrant{}, &Error{"files.deny", pattern, err}
		}
		g.denied = append(g.denied, slices.Concat(anywhere, placed)...)
		g.hidden = append(g.hidden, placed...)
	}
	if err := checkNotDenied(req.Sockets, g); err != nil {
		return fileGrant{}, err
	}
	for _, pattern := range req.ReadOnly {
		anywhere, placed, err := r.Exceptions(pattern, capability.FromReadOnly)
		if err != nil {
			return fileGrant{}, &Error{"files.readonly", pattern, err}
		}
		g.readOnly = append(g.readOnly, slices.Concat(anywhere, placed)...)
	}
	if r.PolicyFile != "" {
		g.readOnly = append(g.readOnly, r.placed(literally(r.PolicyFile), capability.FromReadOnly)...)
	}
	return g, nil
}

// checkNotDenied refuses a socket under the request's own deny, which a grant of sockets does not carry.
func checkNotDenied(names []string, g fileGrant) error {
	if len(names) == 0 {
		return nil
	}
	open, err := capability.NewPathSet([]string{"/"}, g.denied...)
	for i, socket := range g.sockets {
		if err == nil && !open.Contains(socket, false) {
			return &Error{"exec.sockets", names[i],
				fmt.Errorf("%.120q falls under files.deny; remove one of the two", names[i])}
		}
	}
	return err
}

// effects returns the request's effects, but for exec. The git folder of a linked
// worktree or a submodule gets the access that it would have in the workspace, as
// far as the parent holds it. Parent is nil for a root token.
func (r *Resolver) effects(
	req capability.Request, g fileGrant, parent *capability.Effects,
) (capability.Effects, error) {
	e, err := g.effects(req)
	if err != nil || r.externalGit == "" {
		return e, err
	}
	gitFile := disk.ToToken(filepath.Join(r.Workspace, ".git"))
	folder := disk.ToToken(r.externalGit)
	extend := func(roots []string, own, held capability.PathSet) []string {
		if !own.Contains(gitFile, true) || parent != nil && !held.Contains(folder, true) {
			return roots
		}
		roots = slices.Clone(roots)
		// The file that points there is protected, so no parent has it to give for writing.
		if parent != nil && !held.Contains(gitFile, false) {
			roots = slices.DeleteFunc(roots, func(root string) bool { return root == gitFile })
		}
		return append(roots, folder+"/")
	}
	held := cmp.Or(parent, &e)
	g.read = extend(g.read, e.Read, held.Read)
	g.write = extend(g.write, e.Write, held.Write)
	g.remove = extend(g.remove, e.Delete, held.Delete)
	return g.effects(req)
}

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
	return capability.Effects{
		Read: read, Write: write, Delete: remove.Intersect(write),
		Env: req.Env, Sockets: g.sockets, Publish: req.Publish, Net: req.Net, Secrets: req.Secrets,
	}, err
}

// Root resolves a granted path to a root of a path set.
func (r *Resolver) Root(path string) (string, error) {
	at, err := r.place(path)
	if err != nil {
		return "", err
	}
	for _, link := range at.Symlinks {
		if disk.Within(r.Workspace, link.Path) && disk.Within(at.Path, link.Path) {
			return "", fmt.Errorf("%.120q leads through the link %q up to %q, which is more than it seems; "+
				"to grant that, write its real path", path, link.Path, at.Path)
		}
	}
	if at.Info != nil {
		return at.Root(), nil
	}
	slashed := filepath.ToSlash(path)
	if strings.Contains("/"+slashed, "/*") {
		return "", fmt.Errorf("%.120q is a pattern, and a grant is a path; "+
			"grant the folder, which covers all beneath it", path)
	}
	if strings.HasSuffix(slashed, "/") || strings.HasSuffix(slashed, "/.") {
		return disk.FolderRoot(at.Path), nil
	}
	return at.Root(), nil
}

// Socket resolves a granted socket, whose server need not have started.
func (r *Resolver) Socket(path string) (string, error) {
	at, err := r.place(path)
	if err == nil && at.Info != nil && at.Info.Mode().Type() != fs.ModeSocket {
		err = fmt.Errorf("%.120q is not a socket; name the socket itself, and not its folder", path)
	}
	return disk.ToToken(at.Path), err
}

// place resolves a granted path, which the workspace must not be able to steer.
func (r *Resolver) place(path string) (disk.Place, error) {
	full, err := r.Absolute(path)
	if err != nil {
		return disk.Place{}, err
	}
	at, err := r.View.Resolve(full)
	if err != nil || disk.Within(r.Workspace, at.Path) {
		return at, err
	}
	if link, ok := at.SymlinkIn(r.Workspace); ok {
		return at, fmt.Errorf("%.120q leads out of the workspace through the link %q, to %q; "+
			"to grant that, write its real path", path, link.Path, at.Path)
	}
	if !filepath.IsAbs(path) && !inHome(path) {
		return at, fmt.Errorf("%.120q is outside the workspace; to grant it, write its absolute path, %q",
			path, at.Path)
	}
	return at, nil
}

// checkNotSteered refuses a path that leaves a writable folder by a symlink, which an earlier command may have made.
func (r *Resolver) checkNotSteered(path string, writable []string, isReal bool) error {
	at, err := r.place(path) // the view gives the place that was granted
	if isReal && len(at.Symlinks) > 0 {
		return fmt.Errorf("%.120q was granted as a real path, and now leads through the symlink %q; "+
			"remove that, or the grant", path, at.Symlinks[0].Path)
	}
	for _, root := range writable {
		dir := disk.FromToken(root)
		if link, ok := at.SymlinkIn(dir); ok && !disk.Within(dir, at.Path) {
			return fmt.Errorf("%.120q leads out of the writable %q through the link %q, to %q; "+
				"to grant that, write its real path", path, dir, link.Path, at.Path)
		}
	}
	return err
}

// Absolute returns a path that starts at the workspace or at "~" as a path of the host.
func (r *Resolver) Absolute(path string) (string, error) {
	if !inHome(path) {
		return disk.From(r.Workspace, path), nil
	}
	if r.Home == "" {
		return "", errors.New(`there is no home folder for "~" to stand for; set HOME`)
	}
	return r.Home + path[1:], nil
}

func inHome(path string) bool { return path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/") }
