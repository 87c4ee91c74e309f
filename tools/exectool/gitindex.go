package exectool

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"os"
	"path/filepath"
	"time"
)

const maxGitIndex = 256 << 20

// A gitIndex is what git last saw of the files of one work tree.
type gitIndex struct {
	top, path string
	written   time.Time
	entries   map[string]indexEntry // by relative path
	tried     bool                  // to settle
	opaque    bool                  // it exists, in a form that is not read here
}

type indexEntry struct {
	modified time.Time
	size     uint32
}

func readGitIndex(top string) *gitIndex {
	dir := filepath.Join(top, ".git")
	gitFile, _ := readRegular(dir, 4096)
	if target, ok := bytes.CutPrefix(gitFile, []byte("gitdir: ")); ok {
		dir = absolute(top, string(bytes.TrimSpace(target)))
	}
	ix := &gitIndex{top: top, path: realPath(dir, "index")}
	var data []byte
	data, ix.written = readRegular(ix.path, maxGitIndex)
	if ix.entries = parseIndex(data, sha1.Size); ix.entries == nil {
		ix.entries = parseIndex(data, sha256.Size)
	}
	ix.opaque = data != nil && ix.entries == nil
	return ix
}

// parseIndex reads versions 2 and 3 of the format, or returns nil.
func parseIndex(data []byte, hashSize int) map[string]indexEntry {
	const headerSize, statSize, extended, lengthBits = 12, 40, 0x4000, 0xfff
	word := func(i int) uint32 { return binary.BigEndian.Uint32(data[4*i:]) }
	if len(data) < headerSize || string(data[:4]) != "DIRC" || word(1) != 2 && word(1) != 3 {
		return nil
	}
	count, entries := word(2), map[string]indexEntry{}
	for data = data[headerSize:]; count > 0; count-- {
		start := statSize + hashSize + 2
		if len(data) < start {
			return nil
		}
		flags := binary.BigEndian.Uint16(data[start-2:])
		if flags&extended != 0 {
			start += 2
		}
		end := start + int(flags&lengthBits)
		next := (end + 8) &^ 7 // padded with one to eight NULs
		if next > len(data) || bytes.IndexByte(data[start:next], 0) != end-start {
			return nil
		}
		entries[string(data[start:end])] = indexEntry{time.Unix(int64(word(2)), int64(word(3))), word(9)}
		data = data[next:]
	}
	if bytes.HasPrefix(data, []byte("link")) {
		return nil // a split index keeps the rest elsewhere
	}
	return entries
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
	return tracked && e.modified.Unix() >= ix.written.Unix()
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
		looksSame := err == nil && uint32(info.Size()) == e.size && info.ModTime().Unix() == e.modified.Unix()
		if !filepath.IsLocal(relative) || looksSame && (!info.ModTime().Equal(e.modified) || e.modified.After(ix.written)) {
			return
		}
	}
	_ = os.Chtimes(ix.path, time.Time{}, next) // at worst, git says that it cannot open the file
}
