package tools

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/pathglob"
)

// A protection is what is left of the file system, for any token, once the
// guard's own files are taken out.
type protection struct {
	readable, changeable capability.PathSet
}

func newProtection(hidden, readOnly []string) (p protection, err error) {
	// The symlinks that lead to a file count too: each could be pointed elsewhere.
	var targets, symlinks []string
	for _, path := range slices.Concat(hidden, readOnly) {
		at, err := disk.Resolve(path)
		if err != nil {
			return p, fmt.Errorf("protecting %q: %w", path, err)
		}
		targets = append(targets, at.Path)
		for _, symlink := range at.Symlinks {
			symlinks = append(symlinks, symlink.Path)
		}
	}
	if p.readable, err = allBut(targets[:len(hidden)]); err != nil {
		return p, err
	}
	p.changeable, err = allBut(slices.Concat(targets, symlinks))
	return p, err
}

func allBut(paths []string) (capability.PathSet, error) {
	exceptions := make([]capability.Exception, len(paths))
	for i, p := range paths {
		exceptions[i] = capability.Exception{
			Base:    disk.ToToken(filepath.Dir(p)),
			Pattern: "/" + pathglob.Escape(filepath.Base(p)),
		}
	}
	return capability.NewPathSet([]string{"/"}, exceptions...)
}

func (p *protection) check(e capability.Effect) error {
	var set capability.PathSet
	var rule string
	switch e.Kind {
	case capability.EffectRead, capability.EffectExec:
		set = p.readable
		rule = "Writlet's state and keys are out of reach, whatever is granted"
	case capability.EffectWrite, capability.EffectDelete:
		set = p.changeable
		rule = "Writlet's state, keys and policy cannot be changed, whatever is granted"
	default:
		return nil
	}
	if set.Contains(e.Target, e.Dir) {
		return nil
	}
	if !filepath.IsAbs(disk.FromToken(e.Target)) || disk.ToToken(disk.FromToken(e.Target)) != e.Target {
		rule = "it is not a clean absolute path"
	}
	return &capability.Denial{Name: e.Kind.String(), Target: e.Target, Rule: rule}
}

// reachable are the paths of one grant, less one guard's own files. Unlike the rest of
// its effects they cannot be changed, so every caller can be given the same ones.
// Working them out each time makes listing a small folder three times slower.
type reachable struct {
	protection                          *protection
	read, write, delete, toolchainPaths capability.PathSet
}

// from returns the effects of a, less the guard's own files.
func (p *protection) from(a *authority) capability.Effects {
	e := a.grant.Scope().Effects()
	left := a.reachable.Load()
	if left == nil || left.protection != p {
		left = &reachable{
			protection:     p,
			read:           e.Read.Intersect(p.readable),
			write:          e.Write.Intersect(p.changeable),
			delete:         e.Delete.Intersect(p.changeable),
			toolchainPaths: e.ToolchainPaths.Intersect(p.readable),
		}
		a.reachable.Store(left)
	}
	e.Read = left.read
	e.Write = left.write
	e.Delete = left.delete
	e.ToolchainPaths = left.toolchainPaths
	return e
}
