package exectool

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/gofrs/flock"
)

const (
	pruneEvery    = 24 * time.Hour
	maxCacheAge   = 30 * 24 * time.Hour
	maxCacheBytes = 10 << 30

	usedFile   = "used"   // in a cache: locked while in use, and touched at each use
	prunedFile = "pruned" // beside the caches
)

// A cache is a folder that outlasts a token, for the next with the same access.
// A nil cache is none.
type cache struct {
	dir  string
	lock *flock.Flock
}

// openCache returns nil if the cache cannot be had: commands are then only slower.
func openCache(root, key string) *cache {
	if root == "" {
		return nil
	}
	c := &cache{dir: filepath.Join(root, key)}
	used := filepath.Join(c.dir, usedFile)
	c.lock = flock.New(used)
	if os.MkdirAll(c.data(), 0o700) != nil {
		return nil
	}
	// Another process may be pruning it just now.
	if ok, _ := c.lock.TryRLock(); !ok || os.Chtimes(used, time.Time{}, time.Now()) != nil || !isHostFolder(c.data()) {
		c.release()
		return nil
	}
	return c
}

// data is the part that commands see.
func (c *cache) data() string { return filepath.Join(c.dir, "data") }

func (c *cache) release() {
	if c != nil {
		_ = c.lock.Close()
	}
}

// makeFolders does what it can. Commands may have left anything in the way.
func (c *cache) makeFolders(names []string) {
	if c == nil {
		return
	}
	if root, err := os.OpenRoot(c.data()); err == nil {
		for _, name := range names {
			_ = root.MkdirAll(name, 0o700)
		}
		_ = root.Close()
	}
}

// ifDue calls prune, unless that was done for root not long ago.
func ifDue(root string, prune func()) {
	stamp := filepath.Join(root, prunedFile)
	info, err := os.Stat(stamp)
	if err == nil && time.Since(info.ModTime()) < pruneEvery {
		return
	}
	if os.WriteFile(stamp, []byte("\n"), 0o600) == nil {
		prune()
	}
}

// prune removes the caches that are old, and then the least recently used until
// the rest fit. It leaves those in use, and whatever is not a cache.
func prune(root string, maxAge time.Duration, maxBytes int64) {
	type entry struct {
		dir  string
		used time.Time
	}
	var caches []entry
	isKey := regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString
	names, _ := os.ReadDir(root) // pruning is tried again another day
	for _, name := range names {
		dir := filepath.Join(root, name.Name())
		if info, err := os.Stat(filepath.Join(dir, usedFile)); err == nil && isKey(name.Name()) {
			caches = append(caches, entry{dir, info.ModTime()})
		}
	}
	slices.SortFunc(caches, func(a, b entry) int { return b.used.Compare(a.used) })
	var total int64
	for _, c := range caches {
		if total <= maxBytes && time.Since(c.used) <= maxAge {
			if total += sizeOf(c.dir); total <= maxBytes {
				continue
			}
		}
		removeCache(c.dir)
	}
}

func sizeOf(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

func removeCache(dir string) {
	lock := flock.New(filepath.Join(dir, usedFile))
	defer func() { _ = lock.Close() }()
	if ok, _ := lock.TryLock(); !ok {
		return
	}
	// Go leaves its module cache read-only.
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	// The lock goes last, so that nobody uses what is half removed.
	if os.RemoveAll(filepath.Join(dir, "data")) == nil && os.Remove(lock.Path()) == nil {
		_ = os.Remove(dir)
	}
}
