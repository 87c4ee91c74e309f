package toolset

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools/fstool"
)

var (
	errStale     = errors.New("it has changed since you last read it")
	errCreated   = errors.New("it has been created since you found it absent")
	errDeleted   = errors.New("it has been deleted or moved since you last read it")
	errForgotten = errors.New("it may have changed since you last read it, which was too long ago to tell")
)

// A snapshot is a file as it was found just before a change.
type snapshot struct {
	// Expect holds the change to what was found, if the task has seen the file.
	fstool.Expect

	data []byte // its first maxEdit bytes, if the token may read it
}

// unchanged looks at a file that the token may change, and returns an error if it
// is not as the task last saw it. What is no regular file is left to package fstool.
func (s *set) unchanged(ctx context.Context, t disk.Place) (snapshot, error) {
	if t.Info != nil && !t.IsFile() {
		return snapshot{}, nil
	}
	key := keyOf(ctx, t.Path)
	known := seen.has(key)
	found := snapshot{Expect: fstool.Expect{Absent: known && t.Info == nil}}
	now := version{absent: true}
	readable := false
	if t.Info != nil {
		data, err := s.peek(t.Path)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return snapshot{}, err
		}
		whole := err == nil && len(data) <= maxEdit
		now = versionOf(t.Info, sumOf(data), whole)
		if known && whole {
			found.Digest = provenance.Digest(data)
		}
		readable = err == nil && s.mayRead(ctx, t)
		if readable {
			found.data = data
		}
	}
	err := seen.compare(key, now)
	switch {
	case err == nil:
		return found, nil
	case readable:
		return snapshot{}, fmt.Errorf("%w; read it, and then try again", err)
	}
	// There is nothing to read, so this is all that the task can learn.
	seen.set(key, now)
	return snapshot{}, fmt.Errorf("%w; if this is still right, call again", err)
}

// peek returns a file, up to a byte more than can be edited. It asks for no grant and
// logs nothing, so show a model none of it.
func (s *set) peek(path string) ([]byte, error) {
	file, _, err := s.tree.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxEdit+1))
	return data, errors.Join(disk.Bare(err), file.Close())
}

// unchangedBeneath checks what a deletion would lose: a file, or those in a folder
// that the task has seen.
func (s *set) unchangedBeneath(ctx context.Context, top disk.Place) error {
	paths := []string{top.Path}
	if top.IsDir() {
		key := keyOf(ctx, top.Path)
		if seen.compare(contentsOf(key), version{}) != nil {
			seen.set(contentsOf(key), version{})
			return fmt.Errorf("%s: a file in it may have changed since you read it, which was too long ago to tell; "+
				"if this is still right, call again", shown(relativeTo(s.guard.WorkspaceOf(ctx), top.Path)))
		}
		paths = seen.filesBeneath(key)
	}
	for _, path := range paths {
		t := s.locateEntry(ctx, path)
		if t.Info == nil || t.Path != path {
			continue
		}
		// Whoever deletes a file knows that it is there.
		if _, err := s.unchanged(ctx, t); err != nil && !errors.Is(err, errCreated) {
			return fmt.Errorf("%s: %w", shown(relativeTo(s.guard.WorkspaceOf(ctx), path)), err)
		}
	}
	return nil
}
