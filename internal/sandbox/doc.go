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
// Three kinds of helper do the work. Each is the host binary run again, taken
// over by this package's init function before main:
//
//   - The launcher, one for each host, starts supervisors. Creating a user
//     namespace copies the caller's page tables, and the launcher's are small.
//     A host that is small too starts its first supervisor itself.
//   - A supervisor, one for each space, owns its namespaces and its mounts.
//   - A runner is pid 1 of a namespace inside the space. It runs one command at
//     a time, ends whatever that leaves behind, and freezes it all while the
//     host does not renew its lease.
//
// The basic tier, for machines without user namespaces, has Landlock and seccomp
// alone. A keeper stands in for the supervisor, each runner serves one command,
// and whatever that leaves open is a [Gap] that the plan must accept.
//
// Each helper holds a socket to the host and exits when it closes. Packages
// that are initialised before this one are initialised in every helper too,
// with an almost empty environment.
package sandbox
