package spec

import "context"

// TaskKey is that of a context's [Task].
type TaskKey struct{}

// A Task is the authority that a context carries.
type Task interface {
	// Depart puts a call that another guard will carry out to the conversation's labels. It returns
	// those that are set, for that guard, and what stores the ones that the call brings.
	Depart(ctx context.Context, tool string, args []byte) (labels []string, received func() error, err error)
}

// TaskOf returns that of ctx, or nil.
func TaskOf(ctx context.Context) Task {
	t, _ := ctx.Value(TaskKey{}).(Task)
	return t
}
