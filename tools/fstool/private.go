package fstool

import (
	"context"
	"io"
	"io/fs"

	"github.com/writlet/writlet/internal/private"
)

// privateFiles holds the methods that only package toolset may call.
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

// Peek returns up to limit bytes of the regular file at a path from Where. It
// needs no token and logs nothing, so show an agent none of it.
func (p privateFiles) Peek(path string, limit int64) ([]byte, error) {
	at := place{path: path}
	at.info, at.err = p.Of.store.Lstat(path)
	if at.err != nil {
		return nil, at.err
	}
	file, _, err := p.Of.open(at)
	if err != nil {
		return nil, err
	}
	defer discard(file)
	return readAll(io.LimitReader(file, limit), min(at.info.Size(), limit))
}

// Replace is [Files.WriteFile] for a caller that has looked first. It fails with
// [ErrChanged] if digest is not empty and is not the file's, or if isNew and there
// is a file. It returns what the old file had and the new one lacks.
func (p privateFiles) Replace(
	ctx context.Context, name string, data []byte, digest string, isNew bool,
) ([]string, error) {
	return p.Of.writeFile(ctx, name, content{data: data, perm: 0o666, replaces: digest, creates: isNew})
}
