package sandbox

import "golang.org/x/sys/unix"

var olderFileCalls = []fileCall{
	{unix.SYS_RENAMEAT, useRemove, 0, 1, noArg},
	{unix.SYS_RENAMEAT, useReplace, 2, 3, noArg},
}
