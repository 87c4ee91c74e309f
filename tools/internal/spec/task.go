package spec

import "context"

// TaskKey is that of a context's [Task].
type TaskKey struct{}

// A Task is the authority that a context carries.
type Task interface {
	// Depart refuses a call that another guard would carry out, if a label denies it or the task
	// is a reader. It reports whether the token has any flow rule.
	Depart(ctx context.Context, tool string, args []byte) (hasRules bool, err error)
}

// TaskOf returns that of ctx, or nil.
func TaskOf(ctx context.Context) Task {
	t, _ := ctx.Value(TaskKey{}).(Task)
	return t
}
