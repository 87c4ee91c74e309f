// Package kernel wraps what Linux offers to a sandbox: Landlock, seccomp, mounts,
// capabilities, pidfds and /proc. It holds no policy.
package kernel
