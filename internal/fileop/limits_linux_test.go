package fileop

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/writlet/writlet/internal/disk"
)

// crowded is a tree whose every folder has these entries.
type crowded struct {
	disk.Host
	entries []*disk.Info
}

func (c crowded) List(string) ([]*disk.Info, error) { return c.entries, nil }

func fileOfSize(t *testing.T, size int) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err = errors.Join(err, os.WriteFile(dir+"/file", make([]byte, size), 0o600)); err != nil {
		t.Fatal(err)
	}
	return dir + "/file"
}

func TestTheMostEntriesOfOneCall(t *testing.T) {
	name := fileOfSize(t, 0)
	file, err := disk.Host{}.Lstat(name)
	if err != nil {
		t.Fatal(err)
	}
	for count, want := range map[int]error{500_000: nil, 500_001: errTooMany} { // with the folder itself
		contents, err := ContentsOf(crowded{entries: slices.Repeat([]*disk.Info{file}, count-1)}, filepath.Dir(name))
		if !errors.Is(err, want) || err == nil && len(contents) != count {
			t.Errorf("of %d, got %d: %v", count, len(contents), err)
		}
	}
}

func TestTheLargestFileThatIsVetted(t *testing.T) {
	plan := Plan{planner: &Planner{Tree: disk.Host{}}}
	for size, want := range map[int]error{4 << 20: nil, 4<<20 + 1: errTooLarge} {
		content, _, err := plan.readSmall(fileOfSize(t, size))
		if !errors.Is(err, want) || err == nil && len(content) != size {
			t.Errorf("of %d bytes, got %d: %v", size, len(content), err)
		}
	}
}
