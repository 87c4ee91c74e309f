package spec

import "context"

// TaskKey is that of a context's [Task].
type TaskKey struct{}

// A Task is the authority that a context carries.
type Task interface {
	// Depart refuses a call that another guard would carry out, if a label denies it or the task
	// is a reader. If the token has any flow rule, the other guard needs this one's store: on two,
	// neither would see what the other had read. Depart then leaves a mark there.
	Depart(ctx context.Context, tool string, args []byte) (needsStore bool, err error)
	// Arrive refuses a call that needs its caller's store, unless that mark is found.
	Arrive(ctx context.Context) error
}

// NeedsStore is the nonce of a proof whose call is refused unless [Task.Arrive] passes.
const NeedsStore = "writlet shared store"

// TaskOf returns that of ctx, or nil.
func TaskOf(ctx context.Context) Task {
	t, _ := ctx.Value(TaskKey{}).(Task)
	return t
}
