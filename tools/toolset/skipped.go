package toolset

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
)

// maxNamed is how many of the files that were skipped for one reason are named.
const maxNamed = 10

// A skipped is the files that a search passed over for one reason. It is safe for concurrent use.
type skipped struct {
	mu    sync.Mutex
	count int
	first []string // the least deep, since those hide the most
}

func (s *skipped) add(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	depth := func(name string) int { return strings.Count(strings.TrimSuffix(name, "/"), "/") }
	i, _ := slices.BinarySearchFunc(s.first, name, func(a, b string) int {
		return cmp.Or(depth(a)-depth(b), strings.Compare(a, b))
	})
	s.first = slices.Insert(s.first, i, name)
	s.first = s.first[:min(len(s.first), maxNamed)]
}

// note puts the names into format, or is empty if there are none.
func (s *skipped) note(format string) string {
	if s.count == 0 {
		return ""
	}
	names := strings.Join(s.first, ", ")
	if more := s.count - len(s.first); more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return "[" + fmt.Sprintf(format, names) + "]\n"
}

// footnote says what the system would not let the search read and, if it found nothing,
// all else that it left out.
func (s *search) footnote(ctx context.Context, found bool) string {
	text := s.unreadable.note("These could not be read: %s.")
	if found {
		return text
	}
	return text + s.ignored.note("Left out, as git ignores them: %s. To search one, give it as path.") +
		s.symlinks.note("Symlinks were not followed: %s. To search one, give it as path.") +
		s.notText.note("Not searched, as they are not text: %s.") +
		s.deniedNote(ctx, disk.FromToken(s.top))
}

// deniedNote goes by the token alone, so it does not tell whether there is any such file.
func (s *set) deniedNote(ctx context.Context, folder string) string {
	granted, err := s.guard.Effects(ctx)
	if err == nil && granted.Read.Covers(disk.ToToken(filepath.Clean(folder))) == capability.Whole {
		return ""
	}
	return "[Anything that you may not read is left out.]\n"
}
