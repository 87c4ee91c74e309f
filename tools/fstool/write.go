package fstool

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/filemeta"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// WriteFile gives a file new content in one step, making it and its folders if
// need be. A new file gets perm, less the umask. One that exists keeps its
// permissions, owner, group, ACL and extended attributes. If it cannot, and that
// would change who has access, the write fails. It loses setuid and setgid bits,
// and its other hard links keep the old content: a note in the log says so.
func (f *Files) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error {
	_, err := f.writeFile(ctx, name, content{data: data, perm: perm})
	return err
}

func (f *Files) writeFile(ctx context.Context, name string, next content) (losses []string, err error) {
	at := f.locate(name, followLast)
	if endsInSlash(name) {
		at.err = syscall.EISDIR
	}
	losses, err = f.write(ctx, at, next)
	return losses, pathError("write", name, err)
}

// Edit reads a file, and replaces it with what change returns, as
// [Files.WriteFile] would. Nothing is decoded or converted. If the file's
// content changed in between, Edit leaves it and fails with [ErrChanged]. It is
// logged and counted as a read and a write.
func (f *Files) Edit(ctx context.Context, name string, change func(old []byte) ([]byte, error)) error {
	at := f.locate(name, followLast)
	data, digest, err := f.readFile(ctx, at)
	if err == nil {
		data, err = change(data)
	}
	if err == nil {
		_, err = f.write(ctx, at, content{data: data, replaces: digest})
	}
	return pathError("edit", name, err)
}

type content struct {
	data     []byte
	perm     fs.FileMode
	replaces string // the digest that the file must have, if it matters
	creates  bool   // there must be no file
}

// write returns what the old file had and the new one lacks.
func (f *Files) write(ctx context.Context, at place, next content) (losses []string, err error) {
	c := f.call(ctx, "fs.write")
	c.need(capability.EffectWrite, at, false)
	e := &c.action.Effects[0]
	e.Size, e.Before, e.After = int64(len(next.data)), next.replaces, provenance.Digest(next.data)
	c.action.Usage = delegation.Usage{capability.BytesWritten: e.Size}
	c.action.State = f.stateOf(at.path)
	parents := c.needParents(at)
	op, err := c.begin()
	if err != nil {
		return nil, err
	}
	// A decision about a folder does not hold for a file that takes its place.
	if err = at.err; err == nil {
		err = at.info.Regular()
	}
	if err != nil && !isAbsent(err) {
		return nil, op.End(tools.Result{Err: err, Undone: true})
	}
	effects := slices.Clone(c.action.Effects)
	made, err := f.within(parents, 0o777, func() (err error) {
		effects[0].Before, losses, err = f.put(at.path, next)
		return err
	})
	if err != nil {
		return nil, op.End(tools.Result{Err: err, Undone: true})
	}
	err = op.End(tools.Result{Effects: effects, Changed: made})
	if err == nil && len(losses) > 0 && op.editor == nil { // a stage logs them when it is applied
		written := effect(capability.EffectWrite, at.path, false)
		err = f.guard.Note(ctx, filemeta.LogLabel, strings.Join(losses, "; "), written)
	}
	return losses, err
}

// put returns the digest of what it replaced.
func (f *Files) put(path string, next content) (before string, losses []string, err error) {
	const attempts = 8 // against another process that keeps writing the same file
	defer lockContent(path)()
	for range attempts {
		var old version
		if old, err = f.version(path); err == nil && old.info != nil {
			err = old.info.Regular()
		}
		if err != nil {
			return "", nil, err
		}
		if next.replaces != "" && next.replaces != old.digest || next.creates && old.info != nil {
			return "", nil, ErrChanged
		}
		if losses, err = f.store.Put(path, next.data, next.perm, old.info); !errors.Is(err, ErrChanged) {
			return old.digest, losses, err
		}
	}
	return "", nil, err
}
