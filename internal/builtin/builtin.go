// Package builtin names the built-in tools, and the effects that imply each.
package builtin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
)

// The built-in tools, as a token names them.
const (
	ReadFile      = capability.Reserved + "read_file"
	WriteFile     = capability.Reserved + "write_file"
	EditFile      = capability.Reserved + "edit_file"
	ListDir       = capability.Reserved + "list_dir"
	Glob          = capability.Reserved + "glob"
	Grep          = capability.Reserved + "grep"
	MoveFile      = capability.Reserved + "move_file"
	DeleteFile    = capability.Reserved + "delete_file"
	Bash          = capability.Reserved + "bash"
	JobOutput     = capability.Reserved + "job_output"
	JobKill       = capability.Reserved + "job_kill"
	Fetch         = capability.Reserved + "fetch"
	Permissions   = capability.Reserved + "permissions"
	RequestAccess = capability.Reserved + "request_access"
)

var needs = map[string][]capability.Kind{
	ReadFile:      {capability.EffectRead},
	WriteFile:     {capability.EffectWrite},
	EditFile:      {capability.EffectRead, capability.EffectWrite},
	ListDir:       {capability.EffectRead},
	Glob:          {capability.EffectRead},
	Grep:          {capability.EffectRead},
	MoveFile:      {capability.EffectWrite, capability.EffectDelete},
	DeleteFile:    {capability.EffectDelete},
	Bash:          {capability.EffectExec},
	JobOutput:     {capability.EffectExec},
	JobKill:       {capability.EffectExec},
	Fetch:         {capability.EffectNet},
	Permissions:   nil,
	RequestAccess: nil,
}

// Names returns every built-in tool, in order.
func Names() []string { return slices.Sorted(maps.Keys(needs)) }

// ShortName returns the name of a built-in tool or an effect as people write it.
// It leaves any other name as it is.
func ShortName(name string) string { return strings.TrimPrefix(name, capability.Reserved) }

// HowToLimit is advice for one who gave a built-in's short name as that of another tool.
func HowToLimit(short string) string {
	return fmt.Sprintf(`to limit the built-in, list it under "builtins" and not "tools", or in Go name it %q`,
		capability.Reserved+short)
}

// Implied returns, in order, the tools that are of use with these effects: those
// that need no other. Two tools need none, so they are always implied.
func Implied(e capability.Effects) []string {
	lacks := map[capability.Kind]bool{
		capability.EffectRead:   len(e.Read.Roots()) == 0,
		capability.EffectWrite:  len(e.Write.Roots()) == 0,
		capability.EffectDelete: len(e.Delete.Roots()) == 0,
		capability.EffectExec:   !e.AnyProgram && len(e.Programs) == 0,
		capability.EffectNet:    len(e.Net) == 0,
	}
	return slices.DeleteFunc(Names(), func(name string) bool {
		return slices.ContainsFunc(needs[name], func(k capability.Kind) bool { return lacks[k] })
	})
}

// Removed is the argument, which no call can give, by which a label's scope leaves out a built-in.
const Removed = "removed"
