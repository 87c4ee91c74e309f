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
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// maxWhole keeps a huge or sparse file from taking all the host's memory.
const maxWhole = 256 << 20

var errTooLarge = fmt.Errorf("%w: the limit for reading one whole is %d MiB; open it and read it in pieces", syscall.EFBIG, maxWhole>>20)

// look runs a call that only reads. If it fails, what see found must be dropped.
// see may add what it learns to the effect.
func (c *call) look(at place, asksForDir bool, see func(*tools.Effect) error) error {
	c.need(capability.EffectRead, at, asksForDir)
	c.action.State = c.stateOf(at.path)
	op, err := c.begin()
	if err != nil {
		return err
	}
	if at.err != nil {
		return op.End(tools.Result{Err: c.missing(at)})
	}
	effects := slices.Clone(c.action.Effects)
	return op.End(tools.Result{Err: see(&effects[0]), Effects: effects})
}

// ReadFile returns the content of a regular file of up to 256 MiB.
func (f *Files) ReadFile(ctx context.Context, name string) ([]byte, error) {
	data, _, err := f.readFile(ctx, f.locate(name, followLast))
	return data, pathError("read", name, err)
}

func (f *Files) readFile(ctx context.Context, at place) (data []byte, digest string, err error) {
	err = f.call(ctx, "fs.read").look(at, false, func(e *tools.Effect) error {
		file, err := f.stream(at)
		if err != nil {
			return err
		}
		defer discard(file)
		if data, err = readAll(file, at.info.Size()); err != nil {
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
func (f *Files) open(at place) (disk.File, *disk.Info, error) {
	if err := at.info.Regular(); err != nil {
		return nil, nil, err
	}
	return f.store.Open(at.path)
}

// stream is like open, for reading through once.
func (f *Files) stream(at place) (io.ReadCloser, error) {
	if err := at.info.Regular(); err != nil {
		return nil, err
	}
	return quickest(f.store).Stream(at.path)
}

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
	entries, err := f.readDir(ctx, f.locate(name, followLast), true)
	return entries, pathError("readdir", name, err)
}

func (f *Files) readDir(ctx context.Context, at place, asksForDir bool) ([]fs.DirEntry, error) {
	var infos []*disk.Info
	c := f.call(ctx, "fs.readdir")
	if err := c.look(at, asksForDir, func(e *tools.Effect) (err error) {
		if !at.info.IsDir() {
			return syscall.ENOTDIR
		}
		infos, err = c.visible(at.path)
		e.Size = int64(len(infos))
		return err
	}); err != nil {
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
	infos, err := c.list(folder)
	return slices.DeleteFunc(infos, func(i *disk.Info) bool {
		return disk.IsTemporary(i.Name()) || !granted.Read.Contains(disk.ToToken(filepath.Join(folder, i.Name())), i.IsDir())
	}), err
}

func (f *Files) list(folder string) ([]*disk.Info, error) {
	infos, err := f.store.List(folder)
	slices.SortFunc(infos, func(a, b *disk.Info) int { return strings.Compare(a.Name(), b.Name()) })
	return infos, err
}

// Stat describes the file that name leads to. The result's Sys method returns nil.
func (f *Files) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	return f.stat(ctx, "stat", name, followLast)
}

// Lstat is like [Files.Stat], but describes a symlink itself, which needs no
// grant of its target.
func (f *Files) Lstat(ctx context.Context, name string) (fs.FileInfo, error) {
	return f.stat(ctx, "lstat", name, keepLast)
}

func (f *Files) stat(ctx context.Context, op, name string, last following) (fs.FileInfo, error) {
	at := f.locate(name, last)
	if err := f.call(ctx, "fs."+op).look(at, false, func(*tools.Effect) error { return nil }); err != nil {
		return nil, pathError(op, name, err)
	}
	return at.info.Named(filepath.Base(name)), nil
}

// Readlink returns the text of a symlink, which needs no grant of its target.
func (f *Files) Readlink(ctx context.Context, name string) (string, error) {
	var target string
	at := f.locate(name, keepLast)
	if err := f.call(ctx, "fs.readlink").look(at, false, func(*tools.Effect) (err error) {
		if !at.info.IsSymlink() {
			return syscall.EINVAL
		}
		target, err = f.store.Readlink(at.path)
		return err
	}); err != nil {
		return "", pathError("readlink", name, err)
	}
	return target, nil
}
