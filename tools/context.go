package tools

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/flow"
	"github.com/writlet/writlet/tools/internal/spec"
)

type opKey struct{}

// A task is what a context carries: the authority for one piece of work.
type task struct {
	first   *authority
	current atomic.Pointer[authority] // first, until access is requested and given
	// workspace is nil unless the task, or one above it, has another than the guard's.
	workspace *workspace
	shadow    atomic.Pointer[shadow] // used if there is no parent

	// For a task made by Delegate, what is needed to delegate to it again.
	parent     *task
	budgetLink *delegation.Grant // if not nil, between the two: see [Guard.beginBudgetLink]
	purpose    string
	request    capability.Request
	mu         sync.Mutex // held while access is requested
}

// An authority is a grant, with what is worked out once and not on each call.
type authority struct {
	grant  *delegation.Grant
	limits capability.Limits
	// dependsOn are earlier links of this task or those above it. They are not in
	// the grant's chain, but it stops when they do.
	dependsOn []*delegation.Grant
	earlier   []string              // the ids of this task's own, oldest first
	loggedBy  atomic.Pointer[Guard] // whose log is known to hold the chain
	loggedIn  atomic.Int64          // the segment of that guard's log
	reachable atomic.Pointer[reachable]
	// reader is the id of the link with which labels stop, if this is that or below it.
	reader string

	once   sync.Once // for the two below
	flow   *flow.Conversation
	scopes []capability.Scope // of each link
}

func (t *task) start(grant *delegation.Grant, dependsOn []*delegation.Grant) {
	t.first = &authority{grant: grant, limits: grant.Limits(), dependsOn: dependsOn}
	t.current.Store(t.first)
}

// links returns the ids of the links that the task has held, oldest first.
func (t *task) links() []string {
	a := t.current.Load()
	return append(slices.Clip(a.earlier), a.grant.ID())
}

// HeldLinks returns the ids of the links that the task in ctx has held, oldest first.
// There is always one, and another for each time that it was given more access.
func HeldLinks(ctx context.Context) []string {
	if t := taskOf(ctx); t != nil {
		return t.links()
	}
	return []string{""}
}

// FirstLinks returns, for each link of the token in ctx from the root down, the id of the link
// that its task began with. That names the task, however often it is given more access.
func FirstLinks(ctx context.Context) (ids []string) {
	a := authorityOf(ctx)
	if a == nil {
		return nil
	}
	for _, link := range a.grant.Links() {
		ids = append(ids, link.ID)
	}
	// All of a task's links are at one depth, and its oldest is the first there in dependsOn.
	for _, earlier := range slices.Backward(a.dependsOn) {
		if depth := len(earlier.Links()); 0 < depth && depth <= len(ids) {
			ids[depth-1] = earlier.ID()
		}
	}
	return ids
}

// WithGrant returns a context whose calls are made under grant, in place of any
// that ctx carries.
func WithGrant(ctx context.Context, grant *delegation.Grant) context.Context {
	t := new(task)
	t.start(grant, nil)
	return context.WithValue(ctx, spec.TaskKey{}, t)
}

// Replace has later calls under ctx use grant, a new token for the same work. The task keeps
// its jobs, and stops if any of its tokens does. ctx must come from [WithGrant]. After an error,
// the task is as it was.
func (g *Guard) Replace(ctx context.Context, grant *delegation.Grant) error {
	held, err := g.authenticate(ctx)
	if err != nil {
		return err
	}
	t := taskOf(ctx)
	if t.parent != nil || !g.verifier.Made(grant) {
		return errors.New("only a task that holds its own token can be given another, from the guard's verifier")
	}
	if err := grant.Err(ctx); err != nil { // which would stop the task for good
		return err
	}
	if len(grant.Links()) != len(held.grant.Links()) { // see FirstLinks
		return errors.New("a token can be replaced only by one with as many links")
	}
	if labels, _ := grant.Scope().Flow(); len(labels)+len(held.conversation().Rules) > 0 {
		return errors.New("neither token can have labels, which would not hold for the other's work")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	next, err := g.logNext(ctx, "token.replaced", grant, nil)
	if err != nil {
		return err
	}
	grant.EndWith(t.current.Load().grant) // which may no longer be held's
	t.current.Store(next)
	return nil
}

// logNext logs that grant follows the one in ctx, and returns what that task is then to hold. It comes
// first, so that a task which is told of a failure has gained nothing, and a reader of the log knows
// whose the link's calls are. The caller has the task's lock.
func (g *Guard) logNext(
	ctx context.Context, event string, grant *delegation.Grant, above []*delegation.Grant,
) (*authority, error) {
	t := taskOf(ctx)
	held := t.current.Load()
	if err := t.first.grant.NoteLater(ctx, grant); err != nil { // for what it has staged
		return nil, err
	}
	next := &task{workspace: t.workspace}
	// Each is named once, or their number would multiply at each depth.
	isKnown := func(earlier *delegation.Grant) bool { return slices.Contains(held.dependsOn, earlier) }
	above = slices.DeleteFunc(slices.Clone(above), isKnown)
	next.start(grant, slices.Concat(held.dependsOn, above, []*delegation.Grant{held.grant}))
	next.first.earlier = t.links()
	ctx = context.WithValue(ctx, spec.TaskKey{}, next)
	if err := g.Note(ctx, event, "in place of link "+held.grant.ID()); err != nil {
		return nil, unlogged(err)
	}
	_ = g.undo.NoteLink(t.first.grant.ID(), grant.ID()) // undo still knows the task by its first
	return next.first, nil
}

// GrantFrom returns the grant that ctx carries, or nil, which allows nothing.
func GrantFrom(ctx context.Context) *delegation.Grant {
	if a := authorityOf(ctx); a != nil {
		return a.grant
	}
	return nil
}

func taskOf(ctx context.Context) *task {
	t, _ := carriedBy(ctx)
	return t
}

func authorityOf(ctx context.Context) *authority {
	_, a := carriedBy(ctx)
	return a
}

func carriedBy(ctx context.Context) (*task, *authority) {
	switch t := ctx.Value(spec.TaskKey{}).(type) {
	case *task:
		return t, t.current.Load()
	case *pinnedTask:
		return t.task, t.pinned
	}
	return nil, nil
}

// A pinnedTask is a task as one context sees it.
type pinnedTask struct {
	*task
	pinned *authority
}

// Pinned returns a context that keeps the link of ctx, whatever its task is given later. It is for
// a call that consults its token more than once, and must not be allowed by parts of two.
func Pinned(ctx context.Context) context.Context {
	t, held := carriedBy(ctx)
	if t == nil {
		return ctx
	}
	return context.WithValue(ctx, spec.TaskKey{}, &pinnedTask{t, held})
}

// opOf returns the call within which ctx was made, or nil.
func opOf(ctx context.Context) *Op {
	op, _ := ctx.Value(opKey{}).(*Op)
	return op
}
