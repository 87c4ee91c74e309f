package exectool

import (
	"os"
	"path/filepath"
	"time"

	"github.com/writlet/writlet/internal/git"
)

// A gitIndex is what git last saw of the files of one work tree.
type gitIndex struct {
	top, path string
	written   time.Time
	entries   map[string]git.Entry // by relative path
	tried     bool                 // to settle
	opaque    bool                 // it exists, and its entries are not known for sure
}

func readGitIndex(top string) *gitIndex {
	folder := git.FolderOf(top)
	index, err := git.ReadIndex(folder)
	ix := &gitIndex{top: top, path: realPath(folder, "index"), written: index.Written}
	ix.opaque = err != nil || index.Split
	if !ix.opaque {
		ix.entries = make(map[string]git.Entry, len(index.Entries))
		for _, e := range index.Entries {
			ix.entries[e.Name] = e
		}
	}
	return ix
}

// mayTrack errs towards yes.
func (ix *gitIndex) mayTrack(relative string) bool {
	_, tracked := ix.entries[relative]
	return tracked || ix.opaque
}

// isRacy reports whether git will open a file however it looks. It counts in
// seconds, so distrusts what was written in the same one as the index, as after
// a clone.
func (ix *gitIndex) isRacy(relative string) bool {
	e, tracked := ix.entries[relative]
	return tracked && e.Modified.Unix() >= ix.written.Unix()
}

// settle moves the index's time to the next second, as a later "git status"
// would. It does so only if nanoseconds show that git would miss no change.
func (ix *gitIndex) settle() {
	ix.tried = true
	next := time.Unix(ix.written.Unix()+1, 0)
	const tick = 20 * time.Millisecond // file times lag the clock by up to this
	wait := time.Until(next) + tick
	if wait > time.Second+tick {
		return
	}
	time.Sleep(wait)
	for relative, e := range ix.entries {
		if !ix.isRacy(relative) {
			continue
		}
		info, err := os.Lstat(filepath.Join(ix.top, relative))
		looksSame := err == nil && uint32(info.Size()) == e.Size && info.ModTime().Unix() == e.Modified.Unix()
		mayDiffer := looksSame && (!info.ModTime().Equal(e.Modified) || e.Modified.After(ix.written))
		if mayDiffer || !filepath.IsLocal(relative) {
			return
		}
	}
	_ = os.Chtimes(ix.path, time.Time{}, next) // at worst, git says that it cannot open the file
}
