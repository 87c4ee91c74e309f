package exectool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/stage"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/staged"
)

type trialKey struct{}

// RunOn runs the command on the tree as a stage would leave it, and throws away
// what the command changes. It is for the check of [staged.Stage.Apply]. It is
// refused unless the command's token can read every staged change.
func (c *Cmd) RunOn(s *staged.Stage) error {
	if s == nil || c.ctx == nil {
		return errors.New("exectool: RunOn needs a stage, and a Cmd from a Runner")
	}
	c.ctx = context.WithValue(c.ctx, trialKey{}, s)
	return c.Run()
}

func trialOf(ctx context.Context) *stage.Stage {
	s, _ := ctx.Value(trialKey{}).(*stage.Stage)
	return s
}

// A trunk is what a token's staged commands share.
type trunk struct {
	store *stage.Store
	stage *stage.Stage // nil if each command's changes are applied when it ends
	trial bool

	plan   sandbox.Plan // as if nothing were staged
	grants int          // how many of its mounts, the first, are the token's

	mu   sync.Mutex
	home map[string][]byte // the files that branches have put in the private home
}

// A branch is one staged command's view of the files.
type branch struct {
	of    *site
	layer *stage.Layer      // nil if none was to be had
	home  map[string][]byte // under the trunk's lock
}

// newTrunk returns nil if the token's commands are to write the real files.
func (r *Runner) newTrunk(ctx context.Context, s *site, grants int) (*trunk, error) {
	t := &trunk{stage: trialOf(ctx), grants: grants, home: map[string][]byte{}}
	if t.trial = t.stage != nil; !t.trial {
		t.stage = r.config.Stage
	}
	switch {
	case t.stage != nil && s.basic != nil:
		return nil, fmt.Errorf("%w: commands need an overlay, which the basic sandbox cannot mount", staged.ErrUnavailable)
	case t.stage != nil:
		t.store, s.writable = stage.StoreOf(t.stage), capability.PathSet{}
	case r.config.Stages != nil && len(s.tooFine) > 0 && s.basic == nil:
		t.store = r.config.Stages
	default:
		return nil, nil
	}
	return t, nil
}

// cacheSuffix keeps what was never applied from running later by way of a cache,
// and a check from believing the cache of the work that it checks.
func (t *trunk) cacheSuffix() string {
	if t == nil {
		return ""
	}
	return fmt.Sprint("\x00staged", t.stage != nil, t.trial)
}

// strip keeps plan for the branches, and returns the trunk's own.
func (t *trunk) strip(plan sandbox.Plan) sandbox.Plan {
	if t == nil {
		return plan
	}
	t.plan = plan
	return sandbox.Plan{TmpBytes: plan.TmpBytes, MaxLandlockABI: plan.MaxLandlockABI}
}

// branch returns the site of one staged command.
func (r *Runner) branch(ctx context.Context, of *site) (*site, error) {
	t := of.trunk
	s := &site{access: of.forStaging(), tier: of.tier, loopback: of.loopback, settings: of.settings}
	s.branch = &branch{of: of}
	s.settleAhead(r.guard.Workspace())
	err := s.openLayer()
	if errors.Is(err, sandbox.ErrNoOverlay) {
		err = fmt.Errorf("%w: %w", staged.ErrUnavailable, err)
	}
	if err != nil {
		s.branch.layer.Close()
		s.branch.layer = nil
	}
	if errors.Is(err, staged.ErrUnavailable) && t.stage == nil {
		if err = r.guard.Note(ctx, "staged.unavailable", err.Error()); err == nil {
			s.access = of.access
			s.space, err = of.space.Branch(s.branch.sharingHome(t.plan), nil)
		}
	}
	if err != nil {
		return nil, err
	}
	of.users.Add(1)
	return s, nil
}

func (a *access) forStaging() *access {
	wider := *a
	wider.writable, wider.staged, wider.counted, wider.tooFine = a.effects.Write.Intersect(a.read), true, false, nil
	return &wider
}

func (s *site) openLayer() (err error) {
	b, t := s.branch, s.branch.of.trunk
	if b.layer, err = stage.NewLayer(t.store, t.stage, s.canRead); err != nil {
		return err
	}
	if t.trial && b.layer.Unseen() != "" {
		return &capability.Denial{Name: capability.EffectRead.String(), Target: b.layer.Unseen(), Rule: "it is staged, and a check has to see every change"}
	}
	plan := b.sharingHome(t.plan)
	plan.Protect, plan.Mounts = s.protect, s.mountsOn(b.layer, t.plan.Mounts[:t.grants])
	var writable, readable []string
	for _, m := range plan.Mounts {
		if readable = append(readable, m.Path); m.Write {
			writable = append(writable, m.Path)
		}
	}
	folders, err := b.layer.Overlays(writable, readable)
	if err != nil {
		return err
	}
	overlays := make([]sandbox.Overlay, len(folders))
	for i, o := range folders {
		overlays[i] = sandbox.Overlay(o)
	}
	plan.Mounts = append(plan.Mounts, t.plan.Mounts[t.grants:]...)
	s.space, err = b.of.space.Branch(plan, overlays)
	return err
}

// mountsOn returns the mounts for the tree that a layer shows, given those for the
// host's own. It notes the write grants that it has to leave out.
func (a *access) mountsOn(layer *stage.Layer, unstaged []sandbox.Mount) (mounts []sandbox.Mount) {
	var wanted []sandbox.Mount
	for _, root := range a.effects.Write.Roots() {
		if name, ok := a.writableMount(layer, root); ok {
			wanted = append(wanted, sandbox.Mount{Path: name, Write: true})
		} else if a.effects.Write.Contains(name, isFolder(root)) {
			a.tooFine = append(a.tooFine, name)
		}
	}
	slices.SortFunc(wanted, func(a, b sandbox.Mount) int { return strings.Compare(a.Path, b.Path) })
	for _, m := range slices.Concat(wanted, slices.DeleteFunc(slices.Clone(unstaged), func(m sandbox.Mount) bool { return m.Write })) {
		switch kind, isHosts := layer.Kind(m.Path); {
		case kind == stage.Absent || kind == stage.Symlink:
			continue
		case isHosts:
		case slices.ContainsFunc(mounts, func(k sandbox.Mount) bool { return strings.HasPrefix(m.Path+"/", k.Path+"/") }):
			continue
		default:
			m.Source = layer.Lower(m.Path)
		}
		mounts = append(mounts, m)
	}
	return mounts
}

// writableMount returns what to mount for one write grant. For a file that is its
// folder if that may be read, since programs make and replace files by renaming.
func (a *access) writableMount(layer *stage.Layer, root string) (name string, ok bool) {
	name = disk.FromToken(root)
	kind, _ := layer.Kind(name)
	switch {
	case !a.writable.Contains(name, isFolder(root)):
		return name, false
	case isFolder(root):
		return name, kind == stage.Folder || kind == stage.Absent && layer.MakeFolder(name) == nil
	}
	canMake := kind == stage.Absent && layer.CanCover(name)
	if dir := path.Dir(name); a.granted.Covers(dir) == capability.Whole && a.canRead(dir, true) {
		if above, _ := layer.Kind(dir); above == stage.Folder || canMake && layer.MakeFolder(dir) == nil {
			return dir, true
		}
	}
	return name, kind == stage.File || canMake && layer.MakeFile(name) == nil
}

// sharingHome keeps a branch from writing anew the files that an earlier one put
// in the private home: commands may have added to them.
func (b *branch) sharingHome(plan sandbox.Plan) sandbox.Plan {
	t, all := b.of.trunk, plan.HomeFiles
	plan.HomeFiles = func(hidden []string) map[string][]byte {
		files := all(hidden)
		t.mu.Lock()
		defer t.mu.Unlock()
		b.home = maps.Clone(files)
		maps.DeleteFunc(files, func(name string, content []byte) bool {
			old, written := t.home[name]
			return written && bytes.Equal(old, content)
		})
		return files
	}
	return plan
}

// collect takes what a staged command changed, however it ended.
func (r *run) collect(result *Result) error {
	b, t := r.site.branch, r.site.branch.of.trunk
	_ = r.site.space.Close() // it cannot fail, and the overlays go with it
	t.mu.Lock()
	maps.Copy(t.home, b.home)
	t.mu.Unlock()
	if b.layer == nil {
		return nil
	}
	byHost := result.Changed // the command wrote only to its overlays
	if result.Changed, result.ChangedMore = nil, false; t.trial {
		return nil
	}
	// Only the token's end stops this, unless it may have to wait for a person.
	ctx, stop := tools.GrantFrom(r.cmd.ctx).Watch(context.WithoutCancel(r.op.Context()))
	defer stop()
	if t.stage == nil && countsFileEffects(capability.Limits{Ask: r.site.asks}) {
		defer context.AfterFunc(r.cmd.ctx, stop)()
		defer context.AfterFunc(r.cmd.runner.closing, stop)()
	}
	changed, err := b.layer.Collect(ctx, byHost)
	if result.Changed = changed; err != nil && changed == nil {
		return fmt.Errorf("none of the command's changes were kept: %w", err)
	}
	if t.stage != nil && changed != nil {
		return r.guard.Note(ctx, "staged.held", t.stage.ID())
	}
	return err
}
