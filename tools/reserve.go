package tools

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/hostpath"
	"github.com/writlet/writlet/internal/pathglob"
)

// A reserve is what is left of the file system, for any token, once the
// guard's own files are taken out.
type reserve struct {
	readable, changeable capability.PathSet
}

func newReserve(hidden, readOnly []string) (r reserve, err error) {
	// The links that lead to a file count too: each could be pointed elsewhere.
	var targets, links []string
	for _, path := range slices.Concat(hidden, readOnly) {
		target, _, err := realPath(path, func(link string) { links = append(links, link) })
		if err != nil {
			return r, fmt.Errorf("reserving %q: %w", path, err)
		}
		targets = append(targets, target)
	}
	if r.readable, err = allBut(targets[:len(hidden)]); err != nil {
		return r, err
	}
	r.changeable, err = allBut(slices.Concat(targets, links))
	return r, err
}

func allBut(paths []string) (capability.PathSet, error) {
	exceptions := make([]capability.Exception, len(paths))
	for i, p := range paths {
		exceptions[i] = capability.Exception{Base: hostpath.ToToken(filepath.Dir(p)), Pattern: "/" + pathglob.Escape(filepath.Base(p))}
	}
	return capability.NewPathSet([]string{"/"}, exceptions...)
}

func (r *reserve) check(e capability.Effect) error {
	set, rule := r.readable, "Writlet's state and keys are out of reach, whatever is granted"
	switch e.Kind {
	case capability.EffectRead, capability.EffectExec:
	case capability.EffectWrite, capability.EffectDelete:
		set, rule = r.changeable, "Writlet's state, keys and policy cannot be changed, whatever is granted"
	default:
		return nil
	}
	if set.Contains(e.Target, e.Dir) {
		return nil
	}
	if !filepath.IsAbs(hostpath.FromToken(e.Target)) || hostpath.ToToken(hostpath.FromToken(e.Target)) != e.Target {
		rule = "it is not a clean absolute path"
	}
	return &capability.Denial{Name: e.Kind.String(), Target: e.Target, Rule: rule}
}

// reachable are the paths of one grant, less one reserve. Unlike the rest of its
// effects they cannot be changed, so every caller can be given the same ones.
type reachable struct {
	reserve                             *reserve
	read, write, delete, toolchainPaths capability.PathSet
}

// from returns the effects of a, less what is reserved.
func (r *reserve) from(a *authority) capability.Effects {
	e, left := a.grant.Scope().Effects(), a.reachable.Load()
	if left == nil || left.reserve != r {
		left = &reachable{r, e.Read.Intersect(r.readable), e.Write.Intersect(r.changeable), e.Delete.Intersect(r.changeable), e.ToolchainPaths.Intersect(r.readable)}
		a.reachable.Store(left)
	}
	e.Read, e.Write, e.Delete, e.ToolchainPaths = left.read, left.write, left.delete, left.toolchainPaths
	return e
}
