package spec

import (
	"context"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

// TaskKey is the key under which a context carries its authority.
type TaskKey struct{}

// LinksOf returns the ids of the links that the task in ctx has held, oldest first.
// There is always one, and another for each time that it was given more access.
func LinksOf(ctx context.Context) []string {
	if task, ok := ctx.Value(TaskKey{}).(interface{ Links() []string }); ok {
		return task.Links()
	}
	return []string{""}
}

// An Author records whose authority staged a change: a task's own chain, and then
// any earlier ones that it depends on.
type Author []delegation.Chain

// AuthorOf returns the author of what is done under ctx.
func AuthorOf(ctx context.Context) (Author, error) {
	task, ok := ctx.Value(TaskKey{}).(interface{ Author() (Author, error) })
	if !ok {
		return nil, &capability.Denial{Rule: "the context carries no token"}
	}
	return task.Author()
}

// Applying stands in a context for the authority under which changes were staged.
type Applying struct {
	Author  Author
	Receipt string
}

// AsAuthor returns a context for beginning the action that applies what author staged,
// in place of any token in ctx. It rests on the verifier's Recall. The action is
// not counted as a call, and its usage is charged once for each receipt.
func AsAuthor(ctx context.Context, author Author, receipt string) context.Context {
	return context.WithValue(ctx, TaskKey{}, Applying{author, receipt})
}
