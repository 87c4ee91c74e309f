package sandbox

import "golang.org/x/sys/unix"

var olderFileCalls = []fileCall{
	{unix.SYS_OPEN, useOpen, noArg, 0, 1},
	{unix.SYS_CREAT, useCreate, noArg, 0, noArg},
	{unix.SYS_UNLINK, useRemove, noArg, 0, noArg},
	{unix.SYS_RMDIR, useRemove, noArg, 0, noArg},
	{unix.SYS_RENAME, useRemove, noArg, 0, noArg},
	{unix.SYS_RENAME, useReplace, noArg, 1, noArg},
	{unix.SYS_RENAMEAT, useRemove, 0, 1, noArg},
	{unix.SYS_RENAMEAT, useReplace, 2, 3, noArg},
	{unix.SYS_LINK, useRead, noArg, 0, noArg},
	{unix.SYS_LINK, useMake, noArg, 1, noArg},
	{unix.SYS_SYMLINK, useMake, noArg, 1, noArg},
	{unix.SYS_MKNOD, useMake, noArg, 0, noArg},
	{unix.SYS_MKDIR, useMakeDir, noArg, 0, noArg},
	{unix.SYS_CHMOD, useChange, noArg, 0, noArg},
}
