package toolset

import (
	"context"
	"hash/maphash"
	"io/fs"
	"math/big"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/writlet/writlet/internal/recent"
	"github.com/writlet/writlet/tools"
)

// seen is what each task last read or wrote in each file. It belongs to the
// process, so that it holds however often the tools are made.
var seen = newVersions()

// maxSeen bounds the memory of a server that runs for long.
const maxSeen = 1 << 14

var sumSeed = maphash.MakeSeed()

func newSum() *maphash.Hash {
	h := new(maphash.Hash)
	h.SetSeed(sumSeed)
	return h
}

func sumOf(data []byte) uint64 { return maphash.Bytes(sumSeed, data) }

type fileKey struct{ token, path string }

func keyOf(ctx context.Context, path string) fileKey { return fileKey{tools.HeldLinks(ctx)[0], path} }

func (s *set) fileKey(ctx context.Context, name filename) fileKey {
	return keyOf(ctx, s.locate(ctx, string(name)).Path)
}

// A version is a file as a task saw it.
type version struct {
	absent bool
	// A file that was not read whole is known only by its size and time.
	whole          bool
	sum            uint64
	size, modified int64
}

func versionOf(info fs.FileInfo, sum uint64, whole bool) version {
	v := version{whole: whole, sum: sum}
	if info != nil {
		v.size, v.modified = info.Size(), info.ModTime().UnixNano()
	}
	return v
}

// versions keeps at least the maxSeen that were used last.
type versions struct {
	mu    sync.Mutex
	known recent.Map[fileKey, version]
	// forgotten has a bit for each key that was dropped. Keys share bits, which at
	// worst has a task read a file that it need not have.
	forgotten big.Int
	changing  map[fileKey]chan struct{} // each is closed when its change is over
}

func newVersions() *versions {
	v := &versions{changing: map[fileKey]chan struct{}{}}
	v.known = recent.Map[fileKey, version]{Limit: maxSeen, Dropped: v.forget}
	return v
}

// forgottenBits take 2 MiB. After a million keys, one in 17 finds its bit set.
const forgottenBits = 1 << 24

func bitOf(key fileKey) int { return int(maphash.Comparable(sumSeed, key) % forgottenBits) }

func (v *versions) set(key fileKey, saw version) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.setLocked(key, saw)
}

func (v *versions) setLocked(key fileKey, saw version) { v.known.Put(key, saw, 1) }

// forget marks a file as forgotten, and each folder above it as holding one.
func (v *versions) forget(key fileKey) {
	v.forgotten.SetBit(&v.forgotten, bitOf(key), 1)
	for path := key.path; filepath.Dir(path) != path; path = filepath.Dir(path) {
		v.forgotten.SetBit(&v.forgotten, bitOf(contentsOf(fileKey{key.token, filepath.Dir(path)})), 1)
	}
}

// contentsOf returns a key for what a folder holds. No file has it.
func contentsOf(folder fileKey) fileKey { return fileKey{folder.token, folder.path + "\x00"} }

func (v *versions) has(key fileKey) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, ok := v.known.Get(key)
	return ok
}

// compare returns an error if the task has seen the file, and not as it is now.
func (v *versions) compare(key fileKey, now version) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	saw, ok := v.known.Get(key)
	switch {
	case !ok && !now.absent && v.forgotten.Bit(bitOf(key)) == 1:
		return errForgotten
	case !ok, saw.absent && now.absent:
		return nil
	case saw.absent:
		return errCreated
	case now.absent:
		return errDeleted
	case saw.whole && now.whole:
		if saw.sum != now.sum {
			return errStale
		}
	case saw.size != now.size || saw.modified != now.modified:
		return errStale
	}
	return nil
}

// beneath returns what top's task has seen in a folder, by the rest of each path.
func (v *versions) beneath(top fileKey) map[string]version {
	found := map[string]version{}
	for key, saw := range v.known.All() {
		rest, ok := strings.CutPrefix(key.path, top.path)
		if ok && key.token == top.token && strings.HasPrefix(rest, string(filepath.Separator)) {
			found[rest] = saw
		}
	}
	return found
}

// filesBeneath returns, in order, the files that top's task has seen in a folder.
func (v *versions) filesBeneath(top fileKey) (paths []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for rest, saw := range v.beneath(top) {
		if !saw.absent {
			paths = append(paths, top.path+rest)
		}
	}
	slices.Sort(paths)
	return paths
}

// removed notes that the task has deleted a path and all beneath it.
func (v *versions) removed(top fileKey) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.removedLocked(top)
}

func (v *versions) removedLocked(top fileKey) {
	for rest := range v.beneath(top) {
		v.setLocked(fileKey{top.token, top.path + rest}, version{absent: true})
	}
	v.setLocked(top, version{absent: true})
}

// moved has what the task saw of a file, or in a folder, follow it to its new path.
func (v *versions) moved(from, to fileKey) {
	v.mu.Lock()
	defer v.mu.Unlock()
	carried := v.beneath(from)
	if saw, ok := v.known.Get(from); ok {
		carried[""] = saw
	} else if v.forgotten.Bit(bitOf(from)) == 1 {
		v.forget(to)
	}
	outdated := v.beneath(to)
	outdated[""] = version{}
	for rest := range outdated {
		v.known.Remove(fileKey{to.token, to.path + rest})
	}
	v.removedLocked(from)
	for rest, saw := range carried {
		v.setLocked(fileKey{to.token, to.path + rest}, saw)
	}
}

// lock runs a token's changes to one file in order, so that its parallel edits
// are not taken for someone else's.
func (v *versions) lock(ctx context.Context, key fileKey) (unlock func(), err error) {
	for {
		over, mine := v.claim(key)
		if mine {
			return func() {
				v.mu.Lock()
				defer v.mu.Unlock()
				delete(v.changing, key)
				close(over)
			}, nil
		}
		select {
		case <-over:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (v *versions) claim(key fileKey) (over chan struct{}, mine bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if over, isTaken := v.changing[key]; isTaken {
		return over, false
	}
	v.changing[key] = make(chan struct{})
	return v.changing[key], true
}
