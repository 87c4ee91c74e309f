package kernel

import (
	"golang.org/x/sys/unix"
)

var olderFileCalls = []FileCall{
	{unix.SYS_OPEN, UseOpen, NoArg, 0, 1},
	{unix.SYS_CREAT, UseCreate, NoArg, 0, NoArg},
	{unix.SYS_UNLINK, UseRemove, NoArg, 0, NoArg},
	{unix.SYS_RMDIR, UseRemove, NoArg, 0, NoArg},
	{unix.SYS_RENAME, UseRemove, NoArg, 0, NoArg},
	{unix.SYS_RENAME, UseReplace, NoArg, 1, NoArg},
	{unix.SYS_RENAMEAT, UseRemove, 0, 1, NoArg},
	{unix.SYS_RENAMEAT, UseReplace, 2, 3, NoArg},
	{unix.SYS_LINK, UseRead, NoArg, 0, NoArg},
	{unix.SYS_LINK, UseMake, NoArg, 1, NoArg},
	{unix.SYS_SYMLINK, UseMake, NoArg, 1, NoArg},
	{unix.SYS_MKNOD, UseMake, NoArg, 0, NoArg},
	{unix.SYS_MKDIR, UseMakeDir, NoArg, 0, NoArg},
	{unix.SYS_CHMOD, UseChange, NoArg, 0, NoArg},
}
