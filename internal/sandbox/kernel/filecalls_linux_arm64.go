package kernel

import "golang.org/x/sys/unix"

var olderFileCalls = []FileCall{
	{unix.SYS_RENAMEAT, UseRemove, 0, 1, NoArg},
	{unix.SYS_RENAMEAT, UseReplace, 2, 3, NoArg},
}
