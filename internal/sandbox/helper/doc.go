// Package helper is all of the sandbox that runs outside the host's process. Each
// helper is the host's binary run again, and taken over by this package's init
// function before main:
//
//   - The launcher, one for each host, starts keepers.
//   - A keeper, one for each space, owns its namespaces, mounts and private folders.
//   - A runner runs one command at a time, ends whatever that leaves behind, and
//     freezes it all while the host does not renew its lease. It is that command's
//     supervisor and, with namespaces, pid 1 of its own.
//
// Each holds a socket to the host and exits when that closes. Packages that are
// initialised before this one are initialised in every helper too, with an almost
// empty environment.
package helper
