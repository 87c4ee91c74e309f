package fstool

import "io/fs"

// Where returns the path that name leads to and what is there, or nil: on the
// stage, if f has one. With follow, that is past a last link too. It needs no token
// and logs nothing, so it is for the host's own use: show an agent none of it.
func (f *Files) Where(name string, follow bool) (path string, info fs.FileInfo) {
	at := f.locate(name, following(follow))
	if at.info == nil {
		return at.path, nil
	}
	return at.path, at.info
}
