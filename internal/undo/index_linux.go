package undo

import (
	"fmt"
	"hash/crc32"
	"io"
	"path"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/git"
)

// These tell the two kinds of sum apart, and either from none.
const (
	sumOfContent = 1 << 32
	sumOfIndex   = 2 << 32
)

// indexSum returns a sum of what is staged if the file at e, which s describes, is git's index, and
// otherwise 0. Any "git status", such as a prompt's or an editor's, may rewrite the index to renew
// the times in it. That is no change, or few commits could ever be undone.
func indexSum(e disk.Entry, s state) int64 {
	if path.Base(e.Name) != "index" || !s.isFile() || s.size > maxSummed {
		return 0
	}
	f, err := open(e, unix.O_RDONLY)
	if err != nil {
		return 0
	}
	defer closeRead(f)
	data, err := io.ReadAll(io.LimitReader(f, maxSummed))
	entries, isIndex := git.Staged(data)
	if err != nil || !isIndex {
		return 0
	}
	sum := crc32.New(castagnoli)
	for _, entry := range entries {
		fmt.Fprintf(sum, "%s\x00%o %t %s", entry.Name, entry.Mode, entry.Sparse, entry.ID)
	}
	return sumOfIndex | int64(sum.Sum32())
}

// spareObjects leaves out of an undo the objects that were added to a repository. Git names them
// for their content, so a commit or branch that was made since may rest on them, and no path shows that.
// It returns their paths.
func (t *tree) spareObjects() (spared []string) {
	for _, objects := range t.nodes {
		if objects.name != "objects" || objects.made || !objects.isPresent() || !git.HoldsObjects(objects.path()) {
			continue
		}
		_ = objects.walk(func(n *node) error { // which cannot fail
			if n.made && !disk.Within(objects.path()+"/info", n.path()) {
				n.made, n.origin, n.file = false, n.slot, nil
				spared = append(spared, n.path())
			}
			return nil
		})
	}
	return spared
}
