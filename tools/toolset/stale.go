package toolset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/writlet/writlet/internal/private"
	"github.com/writlet/writlet/provenance"
)

var (
	errStale     = errors.New("it has changed since you last read it")
	errCreated   = errors.New("it has been created since you found it absent")
	errDeleted   = errors.New("it has been deleted or moved since you last read it")
	errForgotten = errors.New("it may have changed since you last read it, which was too long ago to tell")
)

// A snapshot is a file as it was found just before a change.
type snapshot struct {
	// If the task has seen the file, one of these holds the change to what was found.
	absent bool
	digest string

	data []byte // its first maxEdit bytes, if the token may read it
}

// unchanged looks at a file that the token may change, and returns an error if it
// is not as the task last saw it. What is no regular file is left to package fstool.
func (s *set) unchanged(ctx context.Context, t target) (snapshot, error) {
	if t.info != nil && !t.info.Mode().IsRegular() {
		return snapshot{}, nil
	}
	key := keyOf(ctx, t.path)
	known := seen.has(key)
	found := snapshot{absent: known && t.info == nil}
	now := version{absent: true}
	readable := false
	if t.info != nil {
		data, err := private.Of(s.files).Peek(t.path, maxEdit+1)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return snapshot{}, err
		}
		whole := err == nil && len(data) <= maxEdit
		now = versionOf(t.info, sumOf(data), whole)
		if known && whole {
			found.digest = provenance.Digest(data)
		}
		if readable = err == nil && s.mayRead(ctx, t.path, false); readable {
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

// unchangedBeneath checks what a deletion would lose: a file, or those in a folder
// that the task has seen.
func (s *set) unchangedBeneath(ctx context.Context, top target) error {
	paths := []string{top.path}
	if top.isDir() {
		key := keyOf(ctx, top.path)
		if seen.compare(contentsOf(key), version{}) != nil {
			seen.set(contentsOf(key), version{})
			return fmt.Errorf("%s: a file in it may have changed since you read it, which was too long ago to tell; "+
				"if this is still right, call again", shown(s.relative(top.path)))
		}
		paths = seen.filesBeneath(key)
	}
	for _, path := range paths {
		t := s.locateEntry(path)
		if t.info == nil || t.path != path {
			continue
		}
		// Whoever deletes a file knows that it is there.
		if _, err := s.unchanged(ctx, t); err != nil && !errors.Is(err, errCreated) {
			return fmt.Errorf("%s: %w", shown(s.relative(path)), err)
		}
	}
	return nil
}
