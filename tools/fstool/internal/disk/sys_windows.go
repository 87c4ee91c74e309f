package disk

import "io/fs"

// Windows keeps its pipes and devices out of folders.
const noWait = 0

func identity(fs.FileInfo) (inode uint64, uid, gid int) { return 0, -1, -1 }
