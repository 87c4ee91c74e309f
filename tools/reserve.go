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

func (r reserve) check(e capability.Effect) error {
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

func (r reserve) from(e capability.Effects) capability.Effects {
	e.Read, e.ToolchainPaths = e.Read.Intersect(r.readable), e.ToolchainPaths.Intersect(r.readable)
	e.Write, e.Delete = e.Write.Intersect(r.changeable), e.Delete.Intersect(r.changeable)
	return e
}
