package disk

import "io/fs"

// Windows keeps its pipes and devices out of folders.
const noWait = 0

func inodeOf(fs.FileInfo) uint64 { return 0 }
