package fstool

import (
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/tools"
)

// A File is a regular file, open for reading. Reads fail once the context that
// it was opened with is done, or its token's authority stops.
type File struct {
	call *call
	name string
	file disk.File
	info *disk.Info

	mu     sync.Mutex
	offset int64
	sum    hash.Hash // of the first summed bytes
	summed int64
	whole  bool // summed reaches the end
}

// Open opens a regular file of any size for reading. The call is logged at
// once. If the file is then read through from its start, Close logs its digest.
func (f *Files) Open(ctx context.Context, name string) (*File, error) {
	return f.plan(ctx, "fs.open", fileop.Op{Verb: fileop.Read, Name: name}).openFile(name)
}

func (c *call) openFile(name string) (*File, error) {
	file := &File{call: c, name: name, sum: sha256.New()}
	err := c.look(func(e *tools.Effect) (err error) {
		file.file, file.info, err = c.open()
		if err == nil {
			e.Size = file.info.Size()
		}
		return err
	})
	if err != nil {
		if file.file != nil {
			discard(file.file)
		}
		return nil, pathError("open", name, err)
	}
	return file, nil
}

// Read implements [io.Reader].
func (f *File) Read(p []byte) (int, error) {
	if err := f.stopped(); err != nil {
		return 0, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := f.file.Read(p)
	if f.offset == f.summed {
		f.sum.Write(p[:n])
		f.summed += int64(n)
		f.whole = errors.Is(err, io.EOF)
	}
	f.offset += int64(n)
	return n, f.failure("read", err)
}

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.stopped(); err != nil {
		return 0, err
	}
	n, err := f.file.ReadAt(p, offset)
	return n, f.failure("read", err)
}

// Seek implements [io.Seeker].
func (f *File) Seek(offset int64, whence int) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	offset, err := f.file.Seek(offset, whence)
	if err == nil {
		f.offset = offset
	}
	return offset, f.failure("seek", err)
}

// Stat describes the file as it was when it was opened.
func (f *File) Stat() (fs.FileInfo, error) { return f.info.Named(filepath.Base(f.name)), nil }

// Close closes the file.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.file.Close()
	if err == nil && f.whole {
		read := f.call.action.Effects[0]
		read.Size, read.Digest = f.summed, digestOf(f.sum)
		err = f.call.guard.Note(f.call.ctx, "fs.close", "", read)
	}
	return f.failure("close", err)
}

func (f *File) stopped() error {
	c := f.call
	err := c.guard.Check(c.ctx, c.action)
	if errors.Is(err, capability.ErrDenied) {
		err = c.guard.Refuse(c.ctx, c.action, err)
	} else if err == nil {
		err = context.Cause(c.ctx)
	}
	return pathError("read", f.name, err)
}

func (f *File) failure(op string, err error) error {
	if errors.Is(err, io.EOF) {
		return io.EOF
	}
	return pathError(op, f.name, disk.Bare(err))
}
