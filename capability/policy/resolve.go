package policy

import (
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/resolve"
)

// Resolve returns the scope to sign into a root token: what req asks for on this
// machine, the built-in tools that this implies, and the default protections.
// Relative paths start at workspace, where "" is the current folder.
//
// A protected path that is a symlink protects its target too. Symlinks are looked
// for along a pattern's path, and for a pattern of any depth at the top of the
// workspace and the home folder; not further down, and not after this call.
func Resolve(req capability.Request, workspace string) (capability.Scope, error) {
	return resolve.Issue(req, workspace)
}

// Narrow returns the scope of a child of parent that asks for req.
//
// The child inherits its parent's exceptions; its programs, if it asks with
// [capability.Exec]; its toolchains, unless it lists some; a worktree's git
// folder; and its constraints on the built-in tools and on tools with nil Args.
// An implied built-in that the parent lacks is left out. Anything else that the
// parent lacks is a [*capability.Denial] that names the excess.
func Narrow(parent capability.Scope, req capability.Request, workspace string) (capability.Scope, error) {
	return resolve.Narrow(parent, req, workspace)
}
