//go:build !unix

package filemeta

import "io/fs"

func (*Meta) readStat(fs.FileInfo) {}
