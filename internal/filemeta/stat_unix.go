//go:build unix

package filemeta

import (
	"io/fs"
	"syscall"
)

func (m *Meta) readStat(info fs.FileInfo) {
	st, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return
	}
	m.UID, m.GID = int(st.Uid), int(st.Gid)
	if info.Mode().IsRegular() && st.Nlink > 1 {
		m.OtherLinks = int(st.Nlink) - 1
	}
}
