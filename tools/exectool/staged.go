package exectool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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

// A staging is what a token's staged commands share.
type staging struct {
	stage  *stage.Stage
	layers *stage.Layers
	trial  bool
	plan   sandbox.Plan // as if nothing were staged
}

// A branch is one staged command's view of the files.
type branch struct {
	of    *confinement
	layer *stage.Layer
	// readOnly are the write grants that no overlay could take.
	readOnly []string
}

// newStaging returns nil if the token's commands are to write the real files.
func (r *Runner) newStaging(ctx context.Context, in tier) (*staging, error) {
	t := &staging{stage: cmp.Or(trialOf(ctx), r.config.Stage), trial: trialOf(ctx) != nil}
	switch {
	case t.stage == nil:
		return nil, nil
	case in.basic != nil:
		return nil, fmt.Errorf("%w: commands need an overlay, which the basic sandbox cannot mount",
			staged.ErrUnavailable)
	}
	return t, nil
}

// cacheSuffix keeps what was never applied from running later by way of a cache,
// and a check from believing the cache of the work that it checks.
func (t *staging) cacheSuffix() string {
	if t == nil {
		return ""
	}
	return fmt.Sprint("\x00staged", t.trial)
}

// strip keeps plan for the branches, and returns that of the space which they share.
func (t *staging) strip(plan sandbox.Plan) sandbox.Plan {
	if t == nil {
		return plan
	}
	shared := sandbox.Plan{
		HomeFiles: plan.HomeFiles, TmpBytes: plan.TmpBytes, MaxLandlockABI: plan.MaxLandlockABI, Exposure: plan.Exposure,
	}
	if plan.Rules != nil {
		shared.Rules = &sandbox.Rules{State: plan.Rules.State}
		plan.Rules.Asks, plan.Rules.Counts = nil, false // those are for when the stage is applied
	}
	t.plan, t.plan.HomeFiles = plan, nil
	return shared
}

// branch returns the confinement of one staged command.
func (r *Runner) branch(of *confinement) (*confinement, error) {
	s := &confinement{access: of.access, tier: of.tier, hasNetwork: true, loopback: of.loopback, settings: of.settings}
	s.branch = &branch{of: of}
	err := s.openLayer()
	if errors.Is(err, sandbox.ErrNoOverlay) {
		err = fmt.Errorf("%w: %w", staged.ErrUnavailable, err)
	}
	if err != nil {
		s.branch.layer.Release()
		return nil, err
	}
	of.users.Add(1)
	return s, nil
}

func (s *confinement) openLayer() (err error) {
	b, t := s.branch, s.branch.of.staging
	if b.layer, err = t.layers.Take(); err != nil {
		return err
	}
	if t.trial && b.layer.Unseen() != "" {
		const rule = "it is staged, and a check has to see every change"
		return &capability.Denial{Name: capability.EffectRead.String(), Target: b.layer.Unseen(), Rule: rule}
	}
	plan := t.plan
	plan.Mounts = s.mountsOn(b.layer, t.plan.Mounts)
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
	for _, m := range t.plan.Mounts {
		if m.IsOwn {
			plan.Mounts = append(plan.Mounts, m)
		}
	}
	s.space, err = b.of.space.Branch(plan, overlays)
	return err
}

// mountsOn returns the mounts for the tree that a layer shows, given those for the
// host's own. It notes the write grants that it has to leave out.
func (s *confinement) mountsOn(layer *stage.Layer, unstaged []sandbox.Mount) (mounts []sandbox.Mount) {
	var wanted []sandbox.Mount
	for _, root := range s.write.Roots() {
		if name, ok := s.writableMount(layer, root); ok {
			wanted = append(wanted, sandbox.Mount{Path: name, Write: true})
		} else if s.write.Contains(name, isFolder(root)) {
			s.branch.readOnly = append(s.branch.readOnly, name)
		}
	}
	slices.SortFunc(wanted, func(a, b sandbox.Mount) int { return strings.Compare(a.Path, b.Path) })
	for _, m := range slices.Concat(wanted,
		slices.DeleteFunc(slices.Clone(unstaged), func(m sandbox.Mount) bool { return m.Write })) {
		switch kind, isHosts := layer.Kind(m.Path); {
		case kind == stage.Absent || kind == stage.Symlink:
			continue
		case isHosts:
		case slices.ContainsFunc(mounts, func(k sandbox.Mount) bool {
			return strings.HasPrefix(m.Path+"/", k.Path+"/")
		}):
			continue
		default:
			m.Source = layer.Lower(m.Path)
		}
		mounts = append(mounts, m)
	}
	return mounts
}

// writableMount returns what to mount for one write grant.
func (a *access) writableMount(layer *stage.Layer, root string) (name string, ok bool) {
	name = disk.FromToken(root)
	kind, _ := layer.Kind(name)
	switch {
	case !a.write.Contains(name, isFolder(root)):
		return name, false
	case isFolder(root):
		return name, kind == stage.Folder || kind == stage.Absent && layer.MakeFolder(name) == nil
	}
	canMake := kind == stage.Absent && layer.CanCover(name)
	if dir, isFile := a.mountOfFile(name); !isFile {
		if above, _ := layer.Kind(dir); above == stage.Folder || canMake && layer.MakeFolder(dir) == nil {
			return dir, true
		}
	}
	return name, kind == stage.File || canMake && layer.MakeFile(name) == nil
}

// collect takes what a staged command changed, however it ended. existed are the files
// that it found and changed.
func (r *run) collect(result *Result, existed []string) error {
	b, t := r.sandbox.branch, r.sandbox.branch.of.staging
	_ = r.sandbox.space.Close() // it cannot fail, and the overlays go with it
	result.ReadOnly = append(result.ReadOnly, b.readOnly...)
	if result.Changed, result.ChangedMore = nil, false; t.trial {
		return nil
	}
	// Only the token's end stops this.
	ctx, stop := tools.GrantFrom(r.cmd.ctx).Watch(context.WithoutCancel(r.op.Context()))
	defer stop()
	changed, err := b.layer.Collect(ctx, existed)
	if err != nil {
		return fmt.Errorf("none of the command's changes were kept: %w", err)
	}
	if result.Changed = changed; changed == nil {
		return nil
	}
	return r.guard.Note(ctx, "staged.held", t.stage.ID())
}

// noteDropped keeps the writes in a staged command's trace from passing for real, if none was held.
func (r *run) noteDropped(result *Result) error {
	isChange := func(e capability.Effect) bool {
		return e.Kind == capability.EffectWrite || e.Kind == capability.EffectDelete
	}
	if result.Changed != nil || !slices.ContainsFunc(result.Effects, isChange) {
		return nil
	}
	return r.guard.Note(r.op.Context(), "staged.dropped", "none of its changes were kept")
}
