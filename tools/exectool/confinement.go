package exectool

import (
	"context"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/egress"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/made"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/stage"
	"github.com/writlet/writlet/internal/toolchain"
	"github.com/writlet/writlet/tools"
)

// A confinement is a token made real: its access, and the sandbox that enforces it.
type confinement struct {
	*access
	tier
	ports      []uint16 // of the host's loopback, that commands reach directly
	hasNetwork bool
	keepsOld   bool // for undo
	space      *sandbox.Space
	loopback   *egress.Loopback
	cache      *cache
	*settings
	unseen unseen
	users  atomic.Int64 // its task, and each command

	// Where changes are staged, a token's own space shows no files, and each command has a branch of it.
	staging *staging
	branch  *branch
}

// settings are what a confinement has of the user's own. Its branches share them.
type settings struct {
	env     []string
	omitted map[string][]string // by program, as in [toolchain.Setup]
	home    privateHome
	outside outside
	supply  func(name string) bool // as in [sandbox.Command]

	javaStores   []toolchain.JavaStore // as in [toolchain.Setup]
	hasJavaStore bool                  // the home has javaTrustFile
}

func (r *Runner) buildConfinement(ctx context.Context, t tier) (*confinement, error) {
	effects, err := r.guard.Effects(ctx)
	if err != nil {
		return nil, err
	}
	caches, state, err := r.config.folders(r.guard.StateDir())
	if err != nil {
		return nil, err
	}
	network, err := r.proxy.Setup(ctx)
	if err != nil {
		return nil, err
	}
	opening := sandbox.Prepare(t.basic)
	defer opening.Abandon()
	s := &confinement{tier: t}
	if s.staging, err = r.newStaging(ctx, t); err != nil {
		return nil, err
	}
	if s.access, err = newAccess(effects, tools.GrantFrom(ctx).Limits(), caches, string(state)); err != nil {
		return nil, err
	}
	s.labels, _ = tools.GrantFrom(ctx).Scope().Flow()
	s.shadow = r.guard.ShadowLimits(ctx)
	plan, err := s.planGrants(&network)
	if err != nil {
		return nil, err
	}
	if err := r.equipSupervisor(ctx, s, plan.Rules, state); err != nil {
		return nil, err
	}
	s.settleIndexes(tools.GrantFrom(ctx), r.guard.WorkspaceOf(ctx))
	plan.TmpBytes = r.config.TmpBytes
	s.hasNetwork = plan.HasNetwork()
	if err := r.equip(ctx, s, &plan, caches); err != nil {
		s.cache.release()
		return nil, err
	}
	s.trust(&plan, network)
	if err := s.trustInJava(&plan, network.Bundle, r.guard.WorkspaceOf(ctx)); err != nil {
		s.cache.release()
		return nil, err
	}
	if s.space, err = opening.Open(s.staging.strip(plan)); err != nil {
		s.cache.release()
		return nil, err
	}
	if s.staging != nil {
		s.staging.layers = stage.NewLayers(s.staging.stage, s.canRead)
	}
	s.users.Store(1)
	if s.loopback, err = r.proxy.Loopback(network, s.space.Listen); err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

// planGrants returns the part of the plan that comes from the token.
func (s *confinement) planGrants(network *egress.Setup) (plan sandbox.Plan, err error) {
	if s.unsupervised && s.staging == nil {
		if err := s.keepWholeFolders(); err != nil {
			return plan, err
		}
	}
	network.Forwards = slices.DeleteFunc(network.Forwards, func(at netip.AddrPort) bool {
		return s.publishes(strconv.Itoa(int(at.Port())))
	})
	plan = s.plan()
	plan.Basic, plan.MaxLandlockABI, plan.Exposure = s.basic, s.maxABI, s.exposure
	if s.unsupervised {
		err = s.expose(&plan, network)
	} else {
		plan.Rules = s.rules()
	}
	if err == nil && (s.basic == nil || s.unsupervised) {
		plan.Hidden, err = s.hidden(plan.Mounts, s.unsupervised)
	}
	return plan, err
}

// equipSupervisor adds to rules, unless they are nil, the folders that a supervisor works in.
func (r *Runner) equipSupervisor(ctx context.Context, s *confinement, rules *sandbox.Rules, state home.Dir) error {
	if rules == nil {
		return nil
	}
	rules.Workspace, rules.State = r.guard.WorkspaceOf(ctx), state.Supervisors()
	if err := os.MkdirAll(rules.State, 0o700); err != nil || s.staging != nil {
		return err
	}
	rules.Made = state.Made()
	r.work.Go(func() { ifDue(rules.State, func() { made.Prune(rules.Made) }) })
	folder, err := r.guard.Undo().Folder()
	if folder == nil {
		return err
	}
	rules.Undo, s.keepsOld = folder.Name(), true
	return folder.Close()
}

// equip adds to plan what toolchains need besides the token's paths.
func (r *Runner) equip(ctx context.Context, s *confinement, plan *sandbox.Plan, caches string) error {
	workspace := r.guard.WorkspaceOf(ctx)
	key, err := s.cacheKey(workspace + s.staging.cacheSuffix())
	if err != nil {
		return err
	}
	s.cache = openCache(caches, key)
	cacheAt := s.cacheAt()
	if s.cache != nil {
		plan.Mounts = append(plan.Mounts,
			sandbox.Mount{Path: cacheAt, Source: s.cache.data(), IsOwn: true, Write: true})
		r.work.Go(func() { ifDue(caches, func() { prune(caches, maxCacheAge, maxCacheBytes) }) })
	}
	host := toolchain.NewHost(workspace)
	host.HasOwnRoot = s.basic == nil && s.cache != nil
	setup, err := host.Setup(s.effects, s.basic.Home(), cacheAt)
	if err != nil {
		return err
	}
	s.cache.makeFolders(setup.CacheDirs)
	moveMounts(plan, setup.Moved)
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
	s.settings = &settings{env: setup.Env, omitted: setup.Omitted, javaStores: setup.JavaStores}
	s.outside = s.findOutside(workspace, toolchain.Environments(workspace))
	s.outside.addTo(plan)
	// A user who came to the workspace through a link spells paths that way.
	for _, spelt := range []string{filepath.Clean(os.Getenv("PWD")), r.guard.WorkspaceAsGiven(ctx)} {
		if filepath.IsAbs(spelt) && spelt != workspace && realPath("", spelt) == workspace {
			plan.Links[spelt] = workspace
		}
	}
	if target, err := os.Readlink("/var/run"); err == nil && len(s.effects.Sockets) > 0 {
		plan.Links["/var/run"] = target // by which many clients know their server's socket
	}
	s.showHome(plan, setup, workspace)
	plan.HomeFiles = s.homeFiles(setup, workspace)
	s.furnishHome(plan, setup, r.config)
	s.provide(plan, setup)
	return nil
}

// sharedSpace returns the space that has the token's loopback and private folders.
func (s *confinement) sharedSpace() *sandbox.Space {
	if s.branch != nil {
		return s.branch.of.space
	}
	return s.space
}

func (s *confinement) release() {
	switch {
	case s == nil:
	case s.branch != nil:
		_ = s.space.Close() // it cannot fail
		s.branch.layer.Release()
		s.branch.of.release()
	case s.users.Add(-1) == 0:
		s.loopback.Close()
		_ = s.space.Close() // it cannot fail
		s.cache.release()
		if s.staging != nil {
			s.staging.layers.Close()
		}
	}
}

// folders returns the real paths of the two folders. There may be no cache.
func (c Config) folders(stateDir string) (caches string, state home.Dir, err error) {
	if state, err = home.Find(stateDir); err != nil {
		return "", "", err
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
	return caches, home.Dir(realPath("", string(state))), nil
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
