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
	if r.readable, err = allBut(hidden); err != nil {
		return r, err
	}
	r.changeable, err = allBut(slices.Concat(hidden, readOnly))
	return r, err
}

func allBut(paths []string) (capability.PathSet, error) {
	var exceptions []capability.Exception
	for _, path := range paths {
		// The name counts as well as the file: a link could be pointed elsewhere.
		target, _, err := realPath(path)
		if err != nil {
			return capability.PathSet{}, fmt.Errorf("reserving %q: %w", path, err)
		}
		folder, _, err := realPath(filepath.Dir(filepath.Clean(path)))
		if err != nil {
			return capability.PathSet{}, fmt.Errorf("reserving %q: %w", path, err)
		}
		for _, p := range []string{target, filepath.Join(folder, filepath.Base(path))} {
			exceptions = append(exceptions, capability.Exception{
				Base: hostpath.ToToken(filepath.Dir(p)), Pattern: "/" + pathglob.Escape(filepath.Base(p)),
			})
		}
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
