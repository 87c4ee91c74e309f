// Package supervisor opens and changes files for a confined command. A seccomp filter
// hands it each such call; it asks package fileop, as the file tools do, and then makes
// the call itself.
//
//   - The command's own Landlock allows no change, so a call that is missed fails.
//   - Arguments are copied once. What is decided and what is done both rest on that
//     copy, and on a folder that is held open.
//   - The kernel is told to go on with a call only where the arguments that matter are
//     in registers, or where it is execve, which nobody can make for another.
//   - Only calls whose failure a program reports or retries are trapped, since a signal
//     can fail a call that has not been received yet. So stat, access and the listing of
//     a folder are not: names, sizes and times are hidden only by mounts.
//
// It has no capabilities, and can reach only the grants and its part of the state folder.
// Without namespaces it also takes over sockets and signals, and binds servers to loopback.
//
// It runs in the command's runner, which is the ancestor of all its processes:
//
//	s, err := supervisor.New(setup)
//	err = s.Listen() // on the thread that starts commands
//	end := s.Begin(command)
//	pid, err := s.Fork(start)
//	...
//	end()
package supervisor
