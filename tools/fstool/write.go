package fstool

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/filemeta"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/fileop/guarded"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// WriteFile gives a file new content in one step, making it and its folders if
// need be. A new file gets perm, less the umask. One that exists keeps its
// permissions, owner, group, ACL and extended attributes. If it cannot, and that
// would change who has access, the write fails. It loses setuid and setgid bits,
// and its other hard links keep the old content: a note in the log says so.
//
// The new file is at no moment more open than the old, whatever the folder's default ACL. One with
// no ACL may lose its group if that gets just what others do, as with 644, and its owner if that
// gets just what the group does, as with 664. On macOS and Windows the ACL and attributes go with
// no note.
func (f *Files) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error {
	_, err := f.planWrite(ctx, name).write(data, perm, Expect{})
	return pathError("write", name, err)
}

// Expect is what a caller has found at a name. The zero Expect holds of anything.
type Expect struct {
	// Digest, if not empty, is that of the file's content, as [provenance.Digest] gives it.
	Digest string
	// Absent says that there is no file.
	Absent bool
}

// Replace is [Files.WriteFile] for a caller that has looked first: it fails with
// [ErrChanged] unless the file is as expected. A new file gets 0o666, less the umask.
// It returns, for a person, what the old file had and the new one lacks.
func (f *Files) Replace(ctx context.Context, name string, data []byte, old Expect) (losses []string, err error) {
	losses, err = f.planWrite(ctx, name).write(data, 0o666, old)
	return losses, pathError("write", name, err)
}

// Edit reads a file, and replaces it with what change returns, as
// [Files.WriteFile] would. Nothing is decoded or converted. If the file's
// content changed in between, Edit leaves it and fails with [ErrChanged]. It is
// logged and counted as a read and a write.
func (f *Files) Edit(ctx context.Context, name string, change func(old []byte) ([]byte, error)) error {
	reading := f.plan(ctx, "fs.read", fileop.Op{Verb: fileop.Read, Name: name})
	data, digest, err := reading.readFile()
	if err == nil {
		data, err = change(data)
	}
	if err != nil {
		return pathError("edit", name, err)
	}
	writing := f.planWrite(ctx, name)
	if writing.At.Path != reading.At.Path {
		return pathError("edit", name, ErrChanged)
	}
	_, err = writing.write(data, 0, Expect{Digest: digest})
	return pathError("edit", name, err)
}

func (f *Files) planWrite(ctx context.Context, name string) *call {
	return f.plan(ctx, "fs.write", fileop.Op{Verb: fileop.Write, Name: name, All: true})
}

// write returns what the old file had and the new one lacks.
func (c *call) write(data []byte, perm fs.FileMode, old Expect) (losses []string, err error) {
	e := &c.action.Effects[0]
	e.Size = int64(len(data))
	e.Before, e.After = old.Digest, provenance.Digest(data)
	c.action.Usage = delegation.Usage{capability.BytesWritten: e.Size}
	c.describe(perm, 0o666)
	op, err := c.begin()
	if err != nil {
		return nil, err
	}
	if err = c.At.Err; err == nil {
		err = c.At.Info.Regular()
	}
	if err != nil && !disk.IsAbsent(err) {
		return nil, op.End(tools.Result{Err: err, Undone: true})
	}
	effects := slices.Clone(c.action.Effects)
	made, err := c.within(0o777, func(s store) (err error) {
		effects[0].Before, losses, err = c.put(s, data, perm, old)
		return err
	})
	if err != nil {
		return nil, op.End(tools.Result{Err: err, Undone: true})
	}
	if e.Facts&capability.FactKnown != 0 {
		guarded.NoteWritten(c.guard, c.At.Path, data)
	}
	err = op.End(tools.Result{Effects: effects, Changed: made})
	if err == nil && len(losses) > 0 && op.editor == nil { // a stage logs them when it is applied
		err = c.guard.Note(c.ctx, filemeta.LogLabel, strings.Join(losses, "; "), tools.Effect{Effect: e.Effect})
	}
	if len(c.lost) > 0 {
		losses = append(losses, lostText)
	}
	return losses, err
}

// put returns the digest of what it replaced.
func (c *call) put(
	s store, data []byte, perm fs.FileMode, expected Expect,
) (before string, losses []string, err error) {
	const attempts = 8 // against another process that keeps writing the same file
	path := c.At.Path
	for range attempts {
		var old version
		if old, err = c.version(path); err == nil && old.info != nil {
			err = old.info.Regular()
		}
		if err != nil {
			return "", nil, err
		}
		if expected.Digest != "" && expected.Digest != old.digest || expected.Absent && old.info != nil {
			return "", nil, ErrChanged
		}
		if losses, err = s.Put(path, data, perm, old.info); !errors.Is(err, ErrChanged) {
			return old.digest, losses, err
		}
	}
	return "", nil, err
}
