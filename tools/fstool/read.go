package fstool

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// maxWhole keeps a huge or sparse file from taking all the host's memory.
const maxWhole = 256 << 20

var errTooLarge = fmt.Errorf(
	"%w: the limit for reading one whole is %d MiB; open it and read it in pieces", syscall.EFBIG, maxWhole>>20)

// look runs a call that only reads. If it fails, what see found must be dropped.
// see may add what it learns to the effect.
func (c *call) look(see func(*tools.Effect) error) error {
	c.action.State = c.stateOf(c.At.Path)
	op, err := c.begin()
	if err != nil {
		return err
	}
	if c.At.Err != nil {
		return op.End(tools.Result{Err: c.missing()})
	}
	effects := slices.Clone(c.action.Effects)
	return op.End(tools.Result{Err: see(&effects[0]), Effects: effects})
}

// ReadFile returns the content of a regular file of up to 256 MiB.
func (f *Files) ReadFile(ctx context.Context, name string) ([]byte, error) {
	data, _, err := f.plan(ctx, "fs.read", fileop.Op{Verb: fileop.Read, Name: name}).readFile()
	return data, pathError("read", name, err)
}

func (c *call) readFile() (data []byte, digest string, err error) {
	err = c.look(func(e *tools.Effect) error {
		file, _, err := c.open()
		if err != nil {
			return err
		}
		defer discard(file)
		if data, err = readAll(file, c.At.Info.Size()); err != nil {
			return err
		}
		digest = provenance.Digest(data)
		e.Size, e.Digest = int64(len(data)), digest
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	return data, digest, nil
}

// open looks before it opens, since merely opening a device or FIFO can act on it.
func (c *call) open() (disk.File, *disk.Info, error) {
	if err := c.At.Info.Regular(); err != nil {
		return nil, nil, err
	}
	if c.Known != nil {
		return inMemory{bytes.NewReader(c.Known)}, c.At.Info, nil
	}
	return c.store.Open(c.At.Path)
}

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

// readAll takes the size that the file had a moment ago.
func readAll(r io.Reader, size int64) ([]byte, error) {
	if size > maxWhole {
		return nil, errTooLarge
	}
	buf := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	n, err := buf.ReadFrom(io.LimitReader(r, maxWhole+1))
	if n > maxWhole {
		return nil, errTooLarge
	}
	return buf.Bytes(), disk.Bare(err)
}

// discard closes a file that was only read.
func discard(file io.Closer) { _ = file.Close() }

// ReadDir returns the entries of a folder that may be read, sorted by name. The
// folder itself must be granted: a grant of something in it is not enough.
func (f *Files) ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error) {
	entries, err := f.plan(ctx, "fs.readdir", fileop.Op{Verb: fileop.List, Name: name}).readDir()
	return entries, pathError("readdir", name, err)
}

func (c *call) readDir() ([]fs.DirEntry, error) {
	var infos []*disk.Info
	err := c.look(func(e *tools.Effect) (err error) {
		if !c.At.IsDir() {
			return syscall.ENOTDIR
		}
		infos, err = c.visible(c.At.Path)
		e.Size = int64(len(infos))
		return err
	})
	if err != nil {
		return nil, err
	}
	entries := make([]fs.DirEntry, len(infos))
	for i, info := range infos {
		entries[i] = fs.FileInfoToDirEntry(info)
	}
	return entries, nil
}

// visible lists what may be read in a folder, in order.
func (c *call) visible(folder string) ([]*disk.Info, error) {
	granted, err := c.guard.Effects(c.ctx)
	if err != nil {
		return nil, err
	}
	infos, err := c.store.List(folder)
	return onlyReadable(granted.Read, folder, infos), err
}

// onlyReadable returns those of a folder's entries that may be shown, sorted by name.
func onlyReadable(readable capability.PathSet, folder string, infos []*disk.Info) []*disk.Info {
	infos = slices.DeleteFunc(infos, func(info *disk.Info) bool {
		path := disk.ToToken(filepath.Join(folder, info.Name()))
		return disk.IsTemporary(info.Name()) || !readable.Contains(path, info.IsDir())
	})
	slices.SortFunc(infos, func(a, b *disk.Info) int { return strings.Compare(a.Name(), b.Name()) })
	return infos
}

// Stat describes the file that name leads to. The result's Sys method returns nil.
func (f *Files) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	return f.stat(ctx, "stat", fileop.Op{Verb: fileop.Read, Name: name})
}

// Lstat is like [Files.Stat], but describes a symlink itself, which needs no
// grant of its target.
func (f *Files) Lstat(ctx context.Context, name string) (fs.FileInfo, error) {
	return f.stat(ctx, "lstat", fileop.Op{Verb: fileop.Read, Name: name, NoFollow: true})
}

func (f *Files) stat(ctx context.Context, method string, op fileop.Op) (fs.FileInfo, error) {
	c := f.plan(ctx, "fs."+method, op)
	if err := c.look(func(*tools.Effect) error { return nil }); err != nil {
		return nil, pathError(method, op.Name, err)
	}
	return c.At.Info.Named(filepath.Base(op.Name)), nil
}

// Readlink returns the text of a symlink, which needs no grant of its target.
func (f *Files) Readlink(ctx context.Context, name string) (string, error) {
	var target string
	c := f.plan(ctx, "fs.readlink", fileop.Op{Verb: fileop.Read, Name: name, NoFollow: true})
	err := c.look(func(*tools.Effect) (err error) {
		if !c.At.Info.IsSymlink() {
			return syscall.EINVAL
		}
		target, err = f.store.Readlink(c.At.Path)
		return err
	})
	if err != nil {
		return "", pathError("readlink", name, err)
	}
	return target, nil
}
