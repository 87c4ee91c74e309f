package sandbox

import "golang.org/x/sys/unix"

// A fileCall is a system call that names a file, and where its arguments are.
// A call that names two is listed twice.
type fileCall struct {
	number           uint32
	use              pathUse
	dir, path, flags int // or noArg
}

const noArg = -1

// A pathUse is what a call does with a path.
type pathUse uint8

const (
	useOpen    pathUse = iota // as its flags say
	useCreate                 // opens it for writing, and makes it if need be
	useChange                 // its content or metadata
	useRead                   // gives it another name
	useMake                   // fails if it exists
	useMakeDir                // likewise
	useReplace                // renames another onto it
	useRemove
	useRun
)

var fileCalls = append([]fileCall{
	{unix.SYS_OPENAT, useOpen, 0, 1, 2},
	{unix.SYS_OPENAT2, useOpen, 0, 1, 2},
	{unix.SYS_EXECVE, useRun, noArg, 0, noArg},
	{unix.SYS_EXECVEAT, useRun, 0, 1, noArg},
	{unix.SYS_UNLINKAT, useRemove, 0, 1, noArg},
	{unix.SYS_RENAMEAT2, useRemove, 0, 1, noArg},
	{unix.SYS_RENAMEAT2, useReplace, 2, 3, noArg},
	{unix.SYS_LINKAT, useRead, 0, 1, noArg},
	{unix.SYS_LINKAT, useMake, 2, 3, noArg},
	{unix.SYS_SYMLINKAT, useMake, 1, 2, noArg},
	{unix.SYS_MKNODAT, useMake, 0, 1, noArg},
	{unix.SYS_MKDIRAT, useMakeDir, 0, 1, noArg},
	{unix.SYS_TRUNCATE, useChange, noArg, 0, noArg},
	{unix.SYS_FCHMODAT, useChange, 0, 1, noArg},
	{unix.SYS_FCHMODAT2, useChange, 0, 1, noArg},
	{unix.SYS_UTIMENSAT, useChange, 0, 1, noArg},
}, olderFileCalls...)
