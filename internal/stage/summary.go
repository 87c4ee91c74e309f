package stage

import (
	"io/fs"
	"time"
)

// A Summary is a stage at one moment.
type Summary struct {
	ID        string    `json:"id"`
	Workspace string    `json:"workspace"`
	Created   time.Time `json:"created"` // at its first change
	// Changes are in order of path, each folder before what it holds.
	Changes []Change `json:"changes"`
}

// A Change is the net change to one path.
type Change struct {
	Path string `json:"path"`
	// Before is nil for what is new, and After for what is deleted.
	Before *Side `json:"before"`
	After  *Side `json:"after"`
	// Tokens are the ids of those under which it was made, the latest last.
	Tokens []string `json:"tokens"`
}

// A Side is one side of a [Change].
type Side struct {
	Kind string      `json:"kind"` // "file", "folder", "symlink" or, only before, "special"
	Perm fs.FileMode `json:"perm"`
	// Size and Digest are of a file's content or a symlink's target.
	Size   int64  `json:"size"`
	Digest string `json:"digest,omitempty"`
}

// Summary describes the stage and its changes.
func (s *Stage) Summary() Summary {
	s.mu.RLock()
	defer s.mu.RUnlock()
	summary := Summary{ID: s.id, Workspace: string(s.header.Workspace), Created: s.header.Created, Changes: []Change{}}
	ids := make([]string, len(s.authors))
	for i, author := range s.authors {
		ids[i] = author[0].ID()
	}
	for _, e := range s.table.sorted() {
		c := Change{Path: e.path(), Before: sideOf(e.Before), After: sideOf(e.After)}
		for _, p := range e.Parts {
			c.Tokens = append(c.Tokens, ids[p.Author])
		}
		summary.Changes = append(summary.Changes, c)
	}
	return summary
}

func sideOf(n node) *Side {
	if n.Kind == Absent {
		return nil
	}
	return &Side{string(n.Kind), n.Mode, n.Size, n.Digest}
}
