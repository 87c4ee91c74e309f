package fstool

import (
	"io/fs"

	"github.com/writlet/writlet/internal/private"
)

// privateFiles holds the method that only package toolset may call.
type privateFiles struct{ Of *Files }

type hatch = private.Hatch[privateFiles]

var _ = Files{hatch: hatch{}}

// Where returns the path that name leads to and what is there, or nil: on the
// stage, if there is one. With follow, that is past a last link too. It needs no token
// and logs nothing, so show an agent none of it.
func (p privateFiles) Where(name string, follow bool) (path string, info fs.FileInfo) {
	at := p.Of.locate(name, following(follow))
	if at.info == nil {
		return at.path, nil
	}
	return at.path, at.info
}
