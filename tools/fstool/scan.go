package fstool

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/tools"
)

// Scan calls look with what name leads to, and through that it may read all
// beneath that is granted. It is for a search of many files: the whole is
// approved, charged and logged as one read, with the number of bytes and no
// digest. If Scan fails, what look found must be dropped.
func (f *Files) Scan(ctx context.Context, name string, look func(top Entry) error) error {
	c := f.plan(ctx, "fs.scan", fileop.Op{Verb: fileop.Read, Name: name})
	return pathError("scan", name, c.look(func(e *tools.Effect) error {
		granted, err := f.guard.Effects(ctx)
		if err != nil {
			return err
		}
		watched, stop := tools.GrantFrom(ctx).Watch(ctx)
		defer stop()
		s := &scan{store: f.store, ctx: watched, readable: granted.Read, op: c.op}
		err = look(Entry{s, c.At.Path, c.At.Info})
		e.Size = s.bytes.Load()
		// The watch may lag behind a revocation; the check does not.
		return cmp.Or(f.guard.Check(ctx, c.action), context.Cause(watched), s.refusal(), err)
	}))
}

type scan struct {
	store    store
	ctx      context.Context
	readable capability.PathSet
	bytes    atomic.Int64
	op       *tools.Op
	refused  atomic.Pointer[error]
}

// read tells the conversation's labels of an entry, before it is opened. If they
// refuse, the scan fails: a search must not pass over a file unsaid.
func (s *scan) read(e Entry) error {
	err := s.op.Does(capability.Effect{Kind: capability.EffectRead, Target: disk.ToToken(e.path), Dir: e.info.IsDir()})
	if err != nil {
		s.refused.Store(&err)
	}
	return err
}

func (s *scan) refusal() error {
	if err := s.refused.Load(); err != nil {
		return *err
	}
	return nil
}

// An Entry is something that [Files.Scan] has found and the token may read. It
// is safe for concurrent use, and stops working when Scan returns. No symlink
// beneath the top is followed.
type Entry struct {
	scan *scan
	path string
	info *disk.Info
}

// Path returns the entry's absolute path, with no symlinks on the way.
func (e Entry) Path() string { return e.path }

// Type returns the type bits of the entry's mode, as they were when it was found.
func (e Entry) Type() fs.FileMode {
	if e.info == nil {
		return fs.ModeIrregular
	}
	return e.info.Mode().Type()
}

func (e Entry) stopped() error {
	switch {
	case e.scan == nil:
		return fs.ErrInvalid
	case e.scan.ctx.Err() != nil:
		return context.Cause(e.scan.ctx)
	}
	return nil
}

// List returns what may be read in a folder, sorted by name.
func (e Entry) List() ([]Entry, error) {
	err := e.stopped()
	if err == nil && !e.info.IsDir() {
		err = syscall.ENOTDIR
	}
	if err == nil {
		err = e.scan.read(e)
	}
	if err != nil {
		return nil, pathError("readdir", e.path, err)
	}
	infos, err := e.scan.store.ListTypes(e.path)
	infos = onlyReadable(e.scan.readable, e.path, infos)
	entries := make([]Entry, len(infos))
	for i, info := range infos {
		entries[i] = Entry{e.scan, filepath.Join(e.path, info.Name()), info}
	}
	return entries, pathError("readdir", e.path, err)
}

// Open opens a regular file, which the caller must close.
func (e Entry) Open() (io.ReadCloser, error) {
	err := e.stopped()
	if err == nil {
		err = e.info.Regular() // merely opening a device or FIFO can act on it
	}
	if err == nil {
		err = e.scan.read(e)
	}
	if err != nil {
		return nil, pathError("open", e.path, err)
	}
	file, _, err := e.scan.store.Open(e.path)
	if err != nil {
		return nil, pathError("open", e.path, err)
	}
	return &scanned{e, file}, nil
}

type scanned struct {
	entry Entry
	file  io.ReadCloser
}

func (s *scanned) Read(p []byte) (int, error) {
	if err := s.entry.stopped(); err != nil {
		return 0, pathError("read", s.entry.path, err)
	}
	n, err := s.file.Read(p)
	s.entry.scan.bytes.Add(int64(n))
	return n, disk.Bare(err)
}

func (s *scanned) Close() error { return s.file.Close() }
