//go:build unix && !linux

package disk

import (
	"io/fs"
	"syscall"
)

const noWait = syscall.O_NONBLOCK | syscall.O_NOCTTY

func identity(info fs.FileInfo) (inode uint64, uid, gid int) {
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		return st.Ino, int(st.Uid), int(st.Gid)
	}
	return 0, -1, -1
}
