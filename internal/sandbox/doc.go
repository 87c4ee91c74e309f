// Package sandbox confines commands to a [Plan], on Linux. It knows nothing of
// tokens.
//
// A command sees only what the plan mounts, changes only what it marks
// writable, holds no capability and has no network but a private loopback.
// Nothing that it starts outlives it, its [Space] or the host program. What
// cannot be enforced is an error.
//
//	space, err := sandbox.Open(plan)
//	defer space.Close()
//	p, err := space.Start(sandbox.Command{Args: []string{"make"}, Dir: dir, Env: env})
//	exit, err := p.Wait()
//
// This package is the host's side. Package helper runs in the processes that do the
// work, package wire joins the two, and package kernel wraps the system calls.
//
// Package supervisor holds commands to the plan's finer rules, with or without namespaces.
// Where there can be no supervisor, what the kernel alone leaves open is a [Gap] that the
// plan must accept.
package sandbox
