package tools

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/writlet/writlet/internal/disk"
)

// A workspace is where relative paths start. Both of its spellings are absolute.
type workspace struct{ real, asGiven string }

func workspaceAt(dir string) (workspace, error) {
	at, err := disk.Resolve(dir)
	if err != nil {
		return workspace{}, fmt.Errorf("workspace: %w", err)
	}
	if !at.IsDir() {
		return workspace{}, fmt.Errorf("the workspace %q is not a folder", at.Path)
	}
	asGiven, err := filepath.Abs(dir)
	if err != nil {
		return workspace{}, fmt.Errorf("workspace: %w", err)
	}
	return workspace{at.Path, asGiven}, nil
}

// Workspace returns [Config.Workspace], as an absolute path with no symlinks.
func (g *Guard) Workspace() string { return g.workspace.real }

// WorkspaceOf returns where the relative paths of calls under ctx start: the workspace
// that their token was issued for, or else the guard's.
func (g *Guard) WorkspaceOf(ctx context.Context) string { return g.workspaceOf(ctx).real }

// WorkspaceAsGiven is [Guard.WorkspaceOf] with the symlinks left in.
func (g *Guard) WorkspaceAsGiven(ctx context.Context) string { return g.workspaceOf(ctx).asGiven }

func (g *Guard) workspaceOf(ctx context.Context) workspace {
	if t := taskOf(ctx); t != nil && t.workspace != nil {
		return *t.workspace
	}
	return g.workspace
}
