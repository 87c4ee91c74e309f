package exectool

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/sandbox"
)

// access is what a token lets commands do with files. The sandbox's plan and
// the explanation of a failure both come from it.
type access struct {
	effects capability.Effects
	asks    []string

	// Within granted, read decides alone: a toolchain's folder that happens to
	// hold the workspace lifts none of its protections.
	granted, read, toolchains capability.PathSet
	// writable is the whole folders in which all may be changed and deleted.
	writable capability.PathSet
	// tooFine is the write grants that the kernel cannot hold a command to.
	tooFine []string
	counted bool // all are, because of a budget or an approval
	// staged says that changes are checked when the command ends, so that writable
	// can be all of the write grants.
	staged bool
}

func newAccess(e capability.Effects, limits capability.Limits, hidden ...string) (*access, error) {
	var exceptions []capability.Exception
	for _, name := range hidden {
		if name != "" {
			exceptions = append(exceptions, capability.Exception{Base: path.Dir(name), Pattern: "/" + pathglob.Escape(path.Base(name))})
		}
	}
	rest, err := capability.NewPathSet([]string{"/"}, exceptions...)
	if err != nil {
		return nil, err
	}
	a := &access{effects: e, asks: limits.Ask, read: e.Read.Intersect(rest), toolchains: e.ToolchainPaths.Intersect(rest)}
	if a.granted, err = capability.NewPathSet(e.Read.Roots()); err != nil {
		return nil, err
	}
	if a.counted = countsFileEffects(limits); !a.counted {
		all := e.Write.Intersect(e.Delete).Intersect(a.read)
		folders := slices.DeleteFunc(all.Roots(), func(root string) bool { return !isFolder(root) })
		if a.writable, err = capability.NewPathSet(folders, all.Exceptions()...); err != nil {
			return nil, err
		}
	}
	for _, root := range e.Write.Roots() {
		if name := disk.FromToken(root); e.Write.Contains(name, isFolder(root)) && !a.writable.Contains(name, isFolder(root)) {
			a.tooFine = append(a.tooFine, name)
		}
	}
	return a, nil
}

// countsFileEffects reports whether each change to a file has to be counted or
// approved, which the kernel cannot do.
func countsFileEffects(limits capability.Limits) bool {
	_, deletes := limits.Budgets[capability.FilesDeleted]
	_, writes := limits.Budgets[capability.BytesWritten]
	return deletes || writes || slices.ContainsFunc(limits.Ask, func(name string) bool {
		return slices.Contains([]capability.Kind{capability.EffectRead, capability.EffectWrite, capability.EffectDelete}, capability.Kind(name))
	})
}

func isFolder(root string) bool { return strings.HasSuffix(root, "/") }

func (a *access) canRead(name string, isDir bool) bool {
	if a.granted.Contains(name, isDir) {
		return a.read.Contains(name, isDir)
	}
	return a.toolchains.Contains(name, isDir)
}

func (a *access) protect(name string, isDir bool) (p sandbox.Protection, beneath bool) {
	switch {
	case !a.canRead(name, isDir):
		return sandbox.Hidden, false
	case !a.writable.Contains(name, isDir) && (!a.staged || !isDir || !fileop.LeadsTo(a.writable, name)):
		p = sandbox.ReadOnly
	}
	return p, isDir && (a.read.Covers(name) == capability.Partial || a.toolchains.Covers(name) == capability.Partial)
}

func (a *access) plan() sandbox.Plan {
	plan := sandbox.Plan{Protect: a.protect, OnlyPrograms: !a.effects.AnyProgram}
	mount := func(set capability.PathSet, m sandbox.Mount) {
		for _, root := range set.Roots() {
			m.Path = disk.FromToken(root)
			if set.Contains(m.Path, isFolder(root)) && (isFolder(root) || !isHostFolder(m.Path)) {
				plan.Mounts = append(plan.Mounts, m)
			}
		}
	}
	mount(a.writable, sandbox.Mount{Write: true, Create: true})
	mount(a.read, sandbox.Mount{})
	mount(a.toolchains, sandbox.Mount{Fixed: true})
	if plan.OnlyPrograms {
		for _, root := range a.effects.Programs {
			plan.Programs = append(plan.Programs, disk.FromToken(root))
		}
	}
	return plan
}

func isHostFolder(name string) bool {
	isDir, _ := lookAt(name)
	return isDir
}

// cacheKey is the same only for tokens whose commands may do the same. Whoever
// writes a build cache runs code in whoever reads it.
func (a *access) cacheKey(workspace string) (string, error) {
	scope, err := a.effects.Scope(nil)
	if err != nil {
		return "", err
	}
	effects, err := scope.MarshalJSON()
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %s", workspace, a.writable.Roots(), slices.Sorted(slices.Values(a.asks)), effects))
	return fmt.Sprintf("%x", sum[:16]), err
}
