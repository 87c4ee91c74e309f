//go:build !amd64

package kernel

import "golang.org/x/sys/unix"

// OpenFlagsArg gives, for each call that opens a file, which argument has its flags.
// The path comes before that, and the mode after.
var OpenFlagsArg = map[uint32]int{unix.SYS_OPENAT: 2}
