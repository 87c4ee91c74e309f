package difftext

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/undo"
)

// Undo writes what an undo would do, with the files as they are on side "a".
func Undo(ctx context.Context, w io.Writer, workspace string, differences []undo.Difference) error {
	out := bufio.NewWriter(w)
	for _, d := range differences {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		show(out, workspace, d.Now, d.Then)
	}
	return out.Flush()
}

func show(w io.Writer, workspace string, from, to undo.Side) {
	a, b := Label("a", workspace, cmp.Or(from.Path, to.Path)), Label("b", workspace, cmp.Or(to.Path, from.Path))
	isMove := from.Path != "" && to.Path != "" && from.Path != to.Path
	if from.Content == "" && to.Content == "" {
		// The format has no place for these, and tools skip such a line.
		if isMove {
			b = a + " -> " + b
		}
		fmt.Fprintf(w, "# %s: %s -> %s\n", b, brief(from), brief(to))
		return
	}
	fmt.Fprintf(w, "diff --git %s %s\n", a, b)
	switch {
	case from.Path == "":
		fmt.Fprintf(w, "new file mode %s\n", gitMode(to))
		a = "/dev/null"
	case to.Path == "":
		fmt.Fprintf(w, "deleted file mode %s\n", gitMode(from))
		b = "/dev/null"
	case from.Mode != to.Mode:
		fmt.Fprintf(w, "old mode %s\nnew mode %s\n", gitMode(from), gitMode(to))
	}
	if isMove {
		fmt.Fprintln(w, "rename from", strings.Replace(a, "a/", "", 1))
		fmt.Fprintln(w, "rename to", strings.Replace(b, "b/", "", 1))
	}
	if from.Content == to.Content {
		return
	}
	old, oldIsRead := textOf(from)
	next, nextIsRead := textOf(to)
	switch {
	case !oldIsRead || !nextIsRead:
		fmt.Fprintf(w, "Files %s and %s are too large to show, or cannot be read\n", a, b)
	case old == next:
	case strings.ContainsRune(old, 0) || strings.ContainsRune(next, 0):
		fmt.Fprintf(w, "Binary files %s and %s differ (%d -> %d bytes)\n", a, b, len(old), len(next))
	default:
		fmt.Fprintf(w, "--- %s\n+++ %s\n", a, b)
		Hunks(w, old, next)
	}
}

func textOf(s undo.Side) (text string, isRead bool) {
	if s.Path == "" || !s.Mode.IsRegular() {
		return s.Content, true
	}
	file, info, err := disk.Host{}.Open(s.Content)
	if err != nil {
		return "", false
	}
	defer func() { _ = file.Close() }() // it was only read
	if info.Size() > MaxShown {
		return "", false
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxShown))
	return string(data), err == nil
}

func gitMode(s undo.Side) string {
	if s.Mode&fs.ModeSymlink != 0 {
		return "120000"
	}
	return fmt.Sprintf("100%03o", uint32(s.Mode.Perm()))
}

func brief(s undo.Side) string {
	switch {
	case s.Path == "":
		return "nothing"
	case s.Mode.IsDir():
		return fmt.Sprintf("folder %03o", uint32(s.Mode.Perm()))
	}
	return "special file"
}
