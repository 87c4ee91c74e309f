package exectool

import (
	"bytes"
	"os"
	"path/filepath"
	"time"

	"github.com/writlet/writlet/internal/toolchain/gitindex"
)

const maxGitIndex = 256 << 20

// A gitIndex is what git last saw of the files of one work tree.
type gitIndex struct {
	top, path string
	written   time.Time
	entries   map[string]gitindex.Entry // by relative path
	tried     bool                      // to settle
	opaque    bool                      // it exists, in a form that is not read here
}

// gitFolder returns that of a work tree, which for a linked one lies elsewhere.
func gitFolder(top string) string {
	dir := filepath.Join(top, ".git")
	gitFile, _ := readRegular(dir, 4096)
	if target, ok := bytes.CutPrefix(gitFile, []byte("gitdir: ")); ok {
		return absolute(top, string(bytes.TrimSpace(target)))
	}
	return dir
}

func readGitIndex(top string) *gitIndex {
	ix := &gitIndex{top: top, path: realPath(gitFolder(top), "index")}
	var data []byte
	data, ix.written = readRegular(ix.path, maxGitIndex)
	entries, whole := gitindex.Parse(data)
	if ix.opaque = data != nil && !whole; whole {
		ix.entries = make(map[string]gitindex.Entry, len(entries))
		for _, e := range entries {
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
		if !filepath.IsLocal(relative) || looksSame && (!info.ModTime().Equal(e.Modified) || e.Modified.After(ix.written)) {
			return
		}
	}
	_ = os.Chtimes(ix.path, time.Time{}, next) // at worst, git says that it cannot open the file
}
