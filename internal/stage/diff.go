package stage

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/writlet/writlet/internal/difftext"
)

// Diff writes the changes as a unified diff, in git's form. All that a terminal
// would act on or hide is escaped, so it is for reading and not for patching.
func (s *Stage) Diff(ctx context.Context, w io.Writer) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	out := bufio.NewWriter(w)
	for _, e := range s.table.sorted() {
		steps := [][2]node{{e.Before, e.After}}
		if e.Before.Kind != e.After.Kind && e.Before.Kind != Absent && e.After.Kind != Absent {
			steps = [][2]node{{e.Before, {}}, {{}, e.After}}
		}
		// An error here is a conflict, which the file's own lines show.
		if m, err := s.table.meta(e.path()); err == nil && e.After.Kind == File {
			for _, text := range m.Losses(e.After.Mode) {
				fmt.Fprintf(out, "# %s: %s\n", s.label("b", e), text)
			}
		}
		for _, sides := range steps {
			if err := s.show(ctx, out, e, sides[0], sides[1]); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

func (s *Stage) show(ctx context.Context, w io.Writer, e *entry, from, to node) error {
	a, b := s.label("a", e), s.label("b", e)
	if !from.hasContent() && !to.hasContent() {
		// The format has no place for these, and tools skip such a line.
		_, err := fmt.Fprintf(w, "# %s: %s -> %s\n", b, from.brief(), to.brief())
		return err
	}
	fmt.Fprintf(w, "diff --git %s %s\n", a, b)
	switch {
	case from.Kind == Absent:
		fmt.Fprintf(w, "new file mode %s\n", to.gitMode())
		a = "/dev/null"
	case to.Kind == Absent:
		fmt.Fprintf(w, "deleted file mode %s\n", from.gitMode())
		b = "/dev/null"
	case from.Mode != to.Mode:
		fmt.Fprintf(w, "old mode %s\nnew mode %s\n", from.gitMode(), to.gitMode())
	}
	if from.Digest == to.Digest || from.Size+to.Size == 0 {
		return nil
	}
	if max(from.Size, to.Size) > difftext.MaxShown {
		fmt.Fprintf(w, "Files %s and %s differ, and are too large to show (%d -> %d bytes)\n", a, b, from.Size, to.Size)
		return nil
	}
	next, err := textOf(ctx, s.object(e), to)
	if err != nil {
		return fmt.Errorf("reading what is staged for %q: %w", e.path(), err)
	}
	old, err := textOf(ctx, e.path(), from)
	if err != nil {
		if !errors.Is(err, ErrConflict) && !isGone(err) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
		old = ""
		fmt.Fprintln(w, "# the host's file has changed since, or cannot be read; this is all of the staged one")
	}
	if strings.ContainsRune(old, 0) || strings.ContainsRune(next, 0) {
		fmt.Fprintf(w, "Binary files %s and %s differ (%d -> %d bytes)\n", a, b, from.Size, to.Size)
		return nil
	}
	fmt.Fprintf(w, "--- %s\n+++ %s\n", a, b)
	difftext.Hunks(w, old, next)
	return nil
}

func textOf(ctx context.Context, name string, n node) (string, error) {
	if n.Kind == Absent {
		return "", nil
	}
	if info, err := lstat(name); err == nil && (outline(info).Kind != n.Kind || info.Size() != n.Size) {
		return "", conflict(name)
	}
	return read(ctx, name, n)
}

func (s *Stage) label(side string, e *entry) string {
	return difftext.Label(side, string(s.header.Workspace), e.path())
}

func (n node) gitMode() string {
	if n.Kind == Symlink {
		return "120000"
	}
	return fmt.Sprintf("100%03o", uint32(n.Mode))
}

func (n node) brief() string {
	switch n.Kind {
	case Absent:
		return "nothing"
	case Folder:
		return fmt.Sprintf("folder %03o", uint32(n.Mode))
	}
	return "special file"
}
