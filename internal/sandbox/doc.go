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
// The basic tier, for machines without user namespaces, has Landlock and seccomp
// alone. Whatever that leaves open is a [Gap] that the plan must accept.
package sandbox
