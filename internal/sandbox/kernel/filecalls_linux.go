package kernel

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// A FileCall is a system call that names a file, and where its arguments are.
// A call that names two is listed twice.
type FileCall struct {
	Number           uint32
	Use              PathUse
	Dir, Path, Flags int // or noArg
}

// NoArg stands for an argument that a call lacks.
const NoArg = -1

// A PathUse is what a call does with a path.
type PathUse uint8

// The uses.
const (
	UseOpen    PathUse = iota // as its flags say
	UseCreate                 // opens it for writing, and makes it if need be
	UseChange                 // its content or metadata
	UseRead                   // gives it another name
	UseMake                   // fails if it exists
	UseMakeDir                // likewise
	UseReplace                // renames another onto it
	UseRemove
	UseRun
)

// FileCalls are those of this processor.
var FileCalls = append([]FileCall{
	{unix.SYS_OPENAT, UseOpen, 0, 1, 2},
	{unix.SYS_OPENAT2, UseOpen, 0, 1, 2},
	{unix.SYS_EXECVE, UseRun, NoArg, 0, NoArg},
	{unix.SYS_EXECVEAT, UseRun, 0, 1, NoArg},
	{unix.SYS_UNLINKAT, UseRemove, 0, 1, NoArg},
	{unix.SYS_RENAMEAT2, UseRemove, 0, 1, NoArg},
	{unix.SYS_RENAMEAT2, UseReplace, 2, 3, NoArg},
	{unix.SYS_LINKAT, UseRead, 0, 1, NoArg},
	{unix.SYS_LINKAT, UseMake, 2, 3, NoArg},
	{unix.SYS_SYMLINKAT, UseMake, 1, 2, NoArg},
	{unix.SYS_MKNODAT, UseMake, 0, 1, NoArg},
	{unix.SYS_MKDIRAT, UseMakeDir, 0, 1, NoArg},
	{unix.SYS_TRUNCATE, UseChange, NoArg, 0, NoArg},
	{unix.SYS_FCHMODAT, UseChange, 0, 1, NoArg},
	{unix.SYS_FCHMODAT2, UseChange, 0, 1, NoArg},
	{unix.SYS_UTIMENSAT, UseChange, 0, 1, NoArg},
}, olderFileCalls...)

// ErrTraced means that there is a listener already.
var ErrTraced = errors.New("the command cannot be traced: something above Writlet already listens to system calls, " +
	"as another tracer or a container's runtime may, and Linux allows only one; run it untraced, or outside that")

// TraceSyscalls makes the calling thread, and what it starts, wait for the
// returned listener at each call that names a file.
func TraceSyscalls() (listener int, err error) {
	var numbers []uint32
	for _, call := range FileCalls {
		numbers = append(numbers, call.Number)
	}
	notify := Filter{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF}}
	f := slices.Concat(load(atCall), when(is, slices.Compact(numbers), notify), Allow())
	listener, err = f.Install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errors.Is(err, unix.EINVAL) { // before Linux 5.19
		listener, err = f.Install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	if errors.Is(err, unix.EBUSY) {
		err = ErrTraced
	}
	return listener, err
}
