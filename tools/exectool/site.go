package exectool

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/egress"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/toolchain"
	"github.com/writlet/writlet/tools"
)

// A site is a token made real: its access, and the sandbox that enforces it.
type site struct {
	*access
	tier
	ports    []uint16 // of the host's loopback, that the basic tier reaches directly
	space    *sandbox.Space
	loopback *egress.Loopback
	cache    *cache
	*settings
	unseen unseen
	users  atomic.Int64 // its tenant, and each command

	// Where changes are staged, a token's site is a trunk that shows no files, and
	// each command has a branch of it.
	trunk  *trunk
	branch *branch
}

// settings are what a site has of the user's own. Its branches share them.
type settings struct {
	env     []string
	omitted map[string][]string // by program, as in [toolchain.Setup]
	home    privateHome
	outside outside
}

func (r *Runner) buildSite(ctx context.Context, t tier) (*site, error) {
	effects, err := r.guard.Effects(ctx)
	if err != nil {
		return nil, err
	}
	caches, quarantine, err := r.config.folders()
	if err != nil {
		return nil, err
	}
	network, err := r.proxy.Setup(ctx)
	if err != nil {
		return nil, err
	}
	s := &site{tier: t}
	if s.access, err = newAccess(effects, tools.GrantFrom(ctx).Limits(), caches, quarantine); err != nil {
		return nil, err
	}
	plan := s.plan()
	plan.Quarantine, plan.TmpBytes = quarantine, r.config.TmpBytes
	if s.trunk, err = r.newTrunk(ctx, s, len(plan.Mounts)); err != nil {
		return nil, err
	}
	if err := s.fit(&plan, &network); err != nil {
		return nil, err
	}
	if err := r.equip(s, &plan, caches); err != nil {
		s.cache.release()
		return nil, err
	}
	addBundle(&plan, network.Bundle)
	if s.space, err = sandbox.Open(s.trunk.strip(plan)); err != nil {
		s.cache.release()
		return nil, err
	}
	s.users.Store(1)
	if s.loopback, err = r.proxy.Loopback(network, s.space.Listen); err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

// equip adds to plan what toolchains need besides the token's paths.
func (r *Runner) equip(s *site, plan *sandbox.Plan, caches string) error {
	workspace := r.guard.Workspace()
	key, err := s.cacheKey(workspace + s.trunk.cacheSuffix())
	if err != nil {
		return err
	}
	cacheAt := s.basic.Home() + "/.cache"
	if s.cache = openCache(caches, key); s.cache != nil {
		if cacheAt = sandbox.Caches; s.basic != nil {
			cacheAt = s.cache.data()
		}
		plan.Mounts = append(plan.Mounts, sandbox.Mount{Path: cacheAt, Source: s.cache.data(), Write: true})
		r.work.Go(func() { pruneIfDue(caches) })
	}
	host := toolchain.NewHost(workspace)
	setup, err := host.Setup(s.effects, s.basic.Home(), cacheAt)
	if err != nil {
		return err
	}
	s.cache.makeFolders(setup.CacheDirs)
	if plan.OnlyPrograms {
		for _, root := range host.Helpers(s.effects.Programs, s.effects.Toolchains) {
			plan.Programs = append(plan.Programs, disk.FromToken(root))
		}
		if setup.RunsBuilds {
			plan.Programs = append(plan.Programs, s.basic.Tmp(), cacheAt)
		}
	}
	if s.basic == nil { // which hides no name
		if s.unseen, err = s.findUnseen(workspace); err != nil {
			return err
		}
	}
	plan.Folders, plan.Masks, plan.Links = []string{workspace}, map[string]sandbox.Mask{}, map[string]string{}
	maps.Copy(plan.Masks, s.unseen.masks)
	maps.Copy(plan.Links, s.unseen.links)
	maps.Copy(plan.Links, setup.Links)
	s.settings = &settings{env: setup.Env, omitted: setup.Omitted}
	s.outside = s.findOutside(workspace, toolchain.Environments(workspace))
	s.outside.addTo(plan)
	// A user who came to the workspace through a link spells paths that way.
	for _, spelt := range []string{filepath.Clean(os.Getenv("PWD")), r.guard.WorkspaceAsGiven()} {
		if filepath.IsAbs(spelt) && spelt != workspace && realPath("", spelt) == workspace {
			plan.Links[spelt] = workspace
		}
	}
	s.showHome(plan, setup, workspace)
	plan.HomeFiles = func(hidden []string) map[string][]byte {
		return s.homeFiles(setup, workspace, hidden, s.unseen.names())
	}
	return nil
}

func (s *site) release() {
	switch {
	case s == nil:
	case s.branch != nil:
		_ = s.space.Close() // it cannot fail
		s.branch.layer.Close()
		s.branch.of.release()
	case s.users.Add(-1) == 0:
		s.loopback.Close()
		_ = s.space.Close() // it cannot fail
		s.cache.release()
	}
}

// folders returns the real paths of the two folders. There may be no cache.
func (c Config) folders() (caches, quarantine string, err error) {
	if c.QuarantineDir == "" {
		state, err := home.Find("")
		if err != nil {
			return "", "", err
		}
		c.QuarantineDir = filepath.Join(string(state), "quarantine")
	}
	if dir, err := os.UserCacheDir(); c.CacheDir == "" && err == nil {
		c.CacheDir = filepath.Join(dir, "writlet")
	}
	if c.CacheDir != "" {
		if caches, err = filepath.Abs(c.CacheDir); err != nil {
			return "", "", err
		}
		caches = realPath("", caches)
	}
	quarantine, err = filepath.Abs(c.QuarantineDir)
	return caches, realPath("", quarantine), err
}

// realPath resolves name from base, as far as the host can.
func realPath(base, name string) string {
	if at, err := disk.Resolve(disk.From(base, name)); err == nil {
		return at.Path
	}
	return absolute(base, name)
}

func absolute(base, name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(base, name)
}
