//go:build unix && !linux

package disk

import (
	"io/fs"
	"syscall"
)

const noWait = syscall.O_NONBLOCK | syscall.O_NOCTTY

func inodeOf(info fs.FileInfo) uint64 {
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		return st.Ino
	}
	return 0
}
