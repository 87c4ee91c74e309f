package exectool

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/sandbox/supervisor"
)

// access is what a token lets commands do with files. The sandbox's plan and
// the explanation of a failure both come from it.
type access struct {
	effects capability.Effects
	limits  capability.Limits
	labels  []capability.FlowRule
	shadow  capability.Limits // which have changes measured, and hold a command to nothing

	// Within granted, read decides alone: a toolchain's folder that happens to
	// hold the workspace lifts none of its protections.
	granted, read, toolchains capability.PathSet
	// write and remove are the grants to change files that commands can be held to.
	write, remove capability.PathSet
}

func newAccess(e capability.Effects, limits capability.Limits, hidden ...string) (*access, error) {
	var exceptions []capability.Exception
	for _, name := range hidden {
		if name != "" {
			pattern := "/" + pathglob.Escape(path.Base(name))
			exceptions = append(exceptions, capability.Exception{Base: path.Dir(name), Pattern: pattern})
		}
	}
	rest, err := capability.NewPathSet([]string{"/"}, exceptions...)
	if err != nil {
		return nil, err
	}
	a := &access{effects: e, limits: limits, read: e.Read.Intersect(rest), toolchains: e.ToolchainPaths.Intersect(rest)}
	// What is mounted can be listed, so nothing is changed that may not be read.
	a.write, a.remove = e.Write.Intersect(a.read), e.Delete.Intersect(a.read)
	a.granted, err = capability.NewPathSet(e.Read.Roots())
	return a, err
}

// keepWholeFolders gives up the changes that the kernel alone cannot hold a command to.
func (a *access) keepWholeFolders() (err error) {
	all := a.write.Intersect(a.remove)
	folders := slices.DeleteFunc(all.Roots(), func(root string) bool { return !isFolder(root) })
	if counts(a.limits) || len(a.askedChanges()) > 0 {
		folders = nil
	}
	a.write, err = capability.NewPathSet(folders, all.Exceptions()...)
	a.remove = a.write
	return err
}

// readOnly returns the write grants that commands can only read.
func (a *access) readOnly() (names []string) {
	for _, root := range a.effects.Write.Roots() {
		name := disk.FromToken(root)
		if a.effects.Write.Contains(name, isFolder(root)) && !a.write.Contains(name, isFolder(root)) {
			names = append(names, name)
		}
	}
	return names
}

// counts reports whether changes to files are under a budget.
func counts(limits capability.Limits) bool {
	_, deletes := limits.Budgets[capability.FilesDeleted]
	_, writes := limits.Budgets[capability.BytesWritten]
	return deletes || writes
}

func (a *access) asks(kind capability.Kind) bool { return slices.Contains(a.limits.Ask, string(kind)) }

func (a *access) askedChanges() []capability.Kind {
	changes := []capability.Kind{capability.EffectWrite, capability.EffectDelete}
	return slices.DeleteFunc(changes, func(kind capability.Kind) bool { return !a.asks(kind) })
}

// tells returns the kinds of effect that labels must hear of. Reads are many, so only if a file can bring one.
func (a *access) tells() (kinds []capability.Kind) {
	if len(a.labels) > 0 {
		kinds = []capability.Kind{capability.EffectWrite, capability.EffectDelete, capability.EffectSocket}
	}
	if slices.ContainsFunc(a.labels, func(r capability.FlowRule) bool { return r.From.Except || len(r.From.Files) > 0 }) {
		kinds = append(kinds, capability.EffectRead)
	}
	return kinds
}

func isFolder(root string) bool { return strings.HasSuffix(root, "/") }

func (a *access) canRead(name string, isDir bool) bool {
	if a.granted.Contains(name, isDir) {
		return a.read.Contains(name, isDir)
	}
	return a.toolchains.Contains(name, isDir)
}

func (a *access) rules() *sandbox.Rules {
	return &sandbox.Rules{
		Read: supervisor.PathsOf(a.read), Toolchains: supervisor.PathsOf(a.toolchains),
		Write: supervisor.PathsOf(a.write), Delete: supervisor.PathsOf(a.remove),
		HostSockets: a.effects.Sockets, Asks: a.askedChanges(), Tells: a.tells(),
		Counts: counts(a.limits) || counts(a.shadow),
	}
}

func (a *access) plan() sandbox.Plan {
	plan := sandbox.Plan{OnlyPrograms: !a.effects.AnyProgram}
	mount := func(set capability.PathSet, m sandbox.Mount) {
		for _, root := range set.Roots() {
			m.Path, m.IsFile = disk.FromToken(root), false
			if !set.Contains(m.Path, isFolder(root)) || !isFolder(root) && isHostFolder(m.Path) {
				continue
			}
			if m.Write && !isFolder(root) {
				m.Path, m.IsFile = a.mountOfFile(m.Path)
			}
			plan.Mounts = append(plan.Mounts, m)
		}
	}
	mount(a.write, sandbox.Mount{Write: true, Create: true})
	mount(a.remove, sandbox.Mount{Write: true})
	mount(a.read, sandbox.Mount{})
	mount(a.toolchains, sandbox.Mount{Fixed: true})
	for _, socket := range a.effects.Sockets {
		// One that is absent is mounted once its server has started.
		if info, err := os.Lstat(socket); err != nil || info.Mode().Type() == os.ModeSocket {
			plan.Mounts = append(plan.Mounts, sandbox.Mount{Path: socket})
		}
	}
	if plan.OnlyPrograms {
		for _, root := range a.effects.Programs {
			plan.Programs = append(plan.Programs, disk.FromToken(root))
		}
	}
	return plan
}

// mountOfFile returns what to mount so that a file can be changed. That is its folder, if
// that may be read, since a mount point can be neither removed nor replaced.
func (a *access) mountOfFile(name string) (mount string, isFile bool) {
	if dir := path.Dir(name); a.granted.Covers(dir) == capability.Whole && a.canRead(dir, true) {
		return dir, false
	}
	return name, true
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
	asks := slices.Sorted(slices.Values(a.limits.Ask))
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %s", workspace, a.write.Roots(), asks, effects))
	return fmt.Sprintf("%x", sum[:16]), err
}
