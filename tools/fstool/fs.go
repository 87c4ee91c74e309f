package fstool

import (
	"context"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/writlet/writlet/internal/fileop"
)

// FS returns the workspace as the token in ctx may read it. The result also
// implements [fs.ReadFileFS], [fs.ReadDirFS], [fs.StatFS] and [fs.ReadLinkFS].
// Unlike most file systems it accepts names that are not UTF-8, so that all that
// it lists can be opened.
func (f *Files) FS(ctx context.Context) fs.FS { return workspaceFS{f, ctx} }

type workspaceFS struct {
	files *Files
	ctx   context.Context
}

// ifValid calls a method of Files with a name that package fs allows.
func ifValid[T any](w workspaceFS, op, name string, method func(context.Context, string) (T, error)) (T, error) {
	if !fs.ValidPath(strings.ToValidUTF8(name, "_")) || filepath.Separator == '\\' && strings.ContainsAny(name, `\:`) {
		var none T
		return none, pathError(op, name, fs.ErrInvalid)
	}
	return method(w.ctx, name)
}

func (w workspaceFS) Open(name string) (fs.File, error) {
	return ifValid(w, "open", name, w.files.openAny)
}

func (w workspaceFS) ReadFile(name string) ([]byte, error) {
	return ifValid(w, "read", name, w.files.ReadFile)
}

func (w workspaceFS) ReadDir(name string) ([]fs.DirEntry, error) {
	return ifValid(w, "readdir", name, w.files.ReadDir)
}

func (w workspaceFS) Stat(name string) (fs.FileInfo, error) {
	return ifValid(w, "stat", name, w.files.Stat)
}

func (w workspaceFS) Lstat(name string) (fs.FileInfo, error) {
	return ifValid(w, "lstat", name, w.files.Lstat)
}

func (w workspaceFS) ReadLink(name string) (string, error) {
	return ifValid(w, "readlink", name, w.files.Readlink)
}

func (f *Files) openAny(ctx context.Context, name string) (fs.File, error) {
	// A folder is asked for as a file would be, so that a denial does not tell them apart.
	c := f.plan(ctx, "fs.open", fileop.Op{Verb: fileop.Read, Name: name})
	if !c.At.IsDir() {
		file, err := c.openFile(name)
		if err != nil {
			return nil, err
		}
		return file, nil
	}
	c.action.Label = "fs.readdir"
	entries, err := c.readDir()
	if err != nil {
		return nil, pathError("open", name, err)
	}
	return &folder{name, c.At.Info.Named(path.Base(name)), entries}, nil
}

// A folder is a listing, taken when it was opened.
type folder struct {
	name   string
	info   fs.FileInfo
	unread []fs.DirEntry
}

func (d *folder) Stat() (fs.FileInfo, error) { return d.info, nil }
func (d *folder) Read([]byte) (int, error)   { return 0, pathError("read", d.name, syscall.EISDIR) }
func (d *folder) Close() error               { return nil }

func (d *folder) ReadDir(n int) ([]fs.DirEntry, error) {
	if n > 0 && len(d.unread) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.unread) {
		n = len(d.unread)
	}
	entries := d.unread[:n:n]
	d.unread = d.unread[n:]
	return entries, nil
}
