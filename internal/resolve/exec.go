package resolve

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/toolchain"
)

// Runs reports whether a request asks to run anything.
func Runs(req capability.Request) bool { return req.Exec || req.AnyProgram || len(req.Programs) > 0 }

func (r *Resolver) issueExec(e *capability.Effects, req capability.Request, files fileGrant) error {
	host := toolchain.NewHost(r.Workspace)
	e.Toolchains = req.Toolchains
	if e.Toolchains == nil {
		e.Toolchains = host.Installed()
	}
	programs, err := r.programs(req.Programs, host, func(string) bool { return true })
	if err != nil {
		return err
	}
	if len(programs) > 0 {
		programs = append(programs, host.Helpers(HostPaths(programs), e.Toolchains)...)
	}
	e.AnyProgram = req.Exec || req.AnyProgram
	if !e.AnyProgram {
		e.Programs = programs
	}
	e.ToolchainPaths, err = r.toolchainPaths(host, e.Toolchains, programs, files)
	return err
}

func (r *Resolver) narrowExec(
	e *capability.Effects, req capability.Request, held capability.Effects, files fileGrant,
) error {
	host := toolchain.NewHost(r.Workspace)
	e.Toolchains = req.Toolchains
	if e.Toolchains == nil {
		e.Toolchains = held.Toolchains
	}
	if !held.AnyProgram && len(held.Programs) == 0 {
		e.AnyProgram = true // Scope.Narrow names the excess
		return nil
	}
	for _, name := range e.Toolchains {
		if !slices.Contains(held.Toolchains, name) {
			rule := fmt.Sprintf("the toolchain %q is not among the parent's %q", name, held.Toolchains)
			return &Error{"exec.toolchains", name, &capability.Denial{Name: "delegating exec", Rule: rule}}
		}
	}
	programs, err := r.narrowPrograms(req, held, host, e.Toolchains)
	if err != nil {
		return err
	}
	e.AnyProgram = req.AnyProgram || req.Exec && held.AnyProgram
	if !e.AnyProgram {
		e.Programs = programs
	}
	// Looking for toolchains is the slow part, so it is done only to drop some.
	paths, err := capability.NewPathSet([]string{"/"}, files.hidden...)
	if slices.ContainsFunc(held.Toolchains, func(name string) bool { return !slices.Contains(e.Toolchains, name) }) {
		paths, err = r.toolchainPaths(host, e.Toolchains, programs, files)
	}
	e.ToolchainPaths = held.ToolchainPaths.Intersect(paths)
	return err
}

// narrowPrograms returns those asked for, and such helpers as the parent has.
func (r *Resolver) narrowPrograms(
	req capability.Request, held capability.Effects, host *toolchain.Host, toolchains []string,
) ([]string, error) {
	allowed := held.Programs
	if held.AnyProgram {
		allowed = []string{"/"}
	}
	parent, err := capability.NewPathSet(allowed)
	if err != nil {
		return nil, err
	}
	programs, err := r.programs(req.Programs, host, func(root string) bool { return parent.Contains(root, false) })
	if err != nil {
		return nil, err
	}
	if len(programs) > 0 {
		helpers, err := capability.NewPathSet(host.Helpers(HostPaths(programs), toolchains))
		if err != nil {
			return nil, err
		}
		programs = append(programs, helpers.Intersect(parent).Roots()...)
	}
	if req.Exec {
		programs = append(programs, held.Programs...)
	}
	return programs, nil
}

// programs resolves names and paths to roots. Where a name stands for several
// versions, it keeps the preferred ones if there are any.
func (r *Resolver) programs(names []string, host *toolchain.Host, preferred func(root string) bool) ([]string, error) {
	var all []string
	for _, name := range names {
		roots, err := r.Program(name, host)
		if err != nil {
			return nil, &Error{"exec.programs", name, err}
		}
		if slices.ContainsFunc(roots, preferred) {
			roots = slices.DeleteFunc(roots, func(root string) bool { return !preferred(root) })
		}
		all = append(all, roots...)
	}
	return all, nil
}

// Program resolves one name or path to roots, one for each version that it stands for.
func (r *Resolver) Program(name string, host *toolchain.Host) ([]string, error) {
	if strings.Contains(filepath.ToSlash(name), "/") {
		root, err := r.Root(name)
		return []string{root}, err
	}
	var roots []string
	for _, path := range host.Program(name) {
		roots = append(roots, disk.ToToken(path))
	}
	switch {
	case len(roots) > 0:
		return roots, nil
	case strings.EqualFold(name, "any") || name == "*":
		return nil, errors.New(`to allow every program, write "programs: any", in lower case and without brackets`)
	case strings.Contains(name, " "):
		return nil, fmt.Errorf("%.120q is not on PATH; name a program alone, since its arguments are not judged", name)
	}
	return nil, fmt.Errorf("%.120q is not on PATH outside the workspace; install it, or write its path", name)
}

// toolchainPaths returns what commands may read besides the file grants. That
// includes each program outside the workspace, with its installation if it is on
// PATH, but not a folder of programs, which could hold anything.
func (r *Resolver) toolchainPaths(
	host *toolchain.Host, toolchains, programs []string, files fileGrant,
) (capability.PathSet, error) {
	roots, hidden := host.Find(toolchains)
	for _, root := range programs {
		if !strings.HasSuffix(root, "/") && !disk.Within(r.Workspace, disk.FromToken(root)) {
			roots = append(append(roots, root), host.Needs(disk.FromToken(root))...)
		}
	}
	exceptions := slices.Clip(files.hidden)
	for _, path := range hidden {
		exceptions = append(exceptions, r.exception(literally(path), ""))
	}
	return capability.NewPathSet(roots, exceptions...)
}

// HostPaths spells a token's paths as the host does.
func HostPaths(roots []string) []string {
	paths := make([]string, len(roots))
	for i, root := range roots {
		paths[i] = disk.FromToken(root)
	}
	return paths
}
