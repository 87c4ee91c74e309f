package fstool

import (
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop/guarded"
	"github.com/writlet/writlet/internal/undo"
)

const lostText = "undo cannot bring back its old content, which is too large or unreadable"

// change gives act the store through which to make all of the call's changes, so that undo can
// take them back. The caller holds its locks, so no other call's changes are taken for these.
func (c *call) change(act func(store) error) (err error) {
	if _, isReal := c.store.(disk.Host); !isReal || c.guard.Undo() == nil {
		return act(c.store)
	}
	summary := c.action.Label + " " + c.shortName(c.At.Path)
	if c.To.Path != "" {
		summary += " " + c.shortName(c.To.Path)
	}
	c.lost, err = c.guard.Undo().Record(guarded.Call(c.guard, c.op, summary), func(r *undo.Recorder) error {
		return act(recordedStore{recorder: r})
	})
	_ = guarded.NoteLost(c.op.Context(), c.guard, c.lost) // a log that fails does so for the result too
	return err
}

func (c *call) shortName(path string) string {
	return strings.TrimPrefix(path, c.guard.WorkspaceOf(c.op.Context())+string(filepath.Separator))
}

// A recordedStore is the host's files, with each change told to a recorder first.
type recordedStore struct {
	disk.Host
	recorder *undo.Recorder
}

func (s recordedStore) record(op undo.Op, path string, do func() error) error {
	return s.recorder.Record(do, undo.Change{Op: op, At: undo.Name{Path: path}})
}

func (s recordedStore) Put(path string, data []byte, perm fs.FileMode, old *disk.Info) ([]string, error) {
	op := undo.Replace
	if old == nil {
		op = undo.Create
	}
	return s.PutVia(path, data, perm, old, func(install func() error) error { return s.record(op, path, install) })
}

func (s recordedStore) Mkdir(path string, perm fs.FileMode) error {
	return s.record(undo.Create, path, func() error { return s.Host.Mkdir(path, perm) })
}

func (s recordedStore) Remove(path string, isDir bool) error {
	return s.record(undo.Remove, path, func() error { return s.Host.Remove(path, isDir) })
}

func (s recordedStore) Rename(from, to string) error {
	change := undo.Change{Op: undo.Rename, At: undo.Name{Path: from}, To: undo.Name{Path: to}}
	return s.recorder.Record(func() error { return s.Host.Rename(from, to) }, change)
}
