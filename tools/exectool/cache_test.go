package exectool

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestPrune(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("commands need Linux")
	}
	root := testenv.Dir(t)
	testenv.Write(t, root, map[string]string{"not-a-cache/used": "", "not-a-cache/data/file": ""})
	// From the most recently used: fits, fits, too many bytes, too old, too old but in use.
	for i, days := range []int{0, 1, 2, 40, 50} {
		c := openCache(root, strings.Repeat("abcde"[i:i+1], 32))
		testenv.Write(t, c.data(), map[string]string{"locked/file": "0123456789"})
		must(t, os.Chmod(c.data()+"/locked", 0o500))
		t.Cleanup(func() { _ = os.Chmod(c.data()+"/locked", 0o700); c.release() })
		must(t, os.Chtimes(filepath.Join(c.dir, usedFile), time.Time{}, time.Now().AddDate(0, 0, -days)))
		if days < 50 {
			c.release()
		}
	}
	left := func() (initials string) {
		entries, err := os.ReadDir(root)
		must(t, err)
		for _, entry := range entries {
			initials += entry.Name()[:1]
		}
		return initials
	}
	if prune(root, maxCacheAge, 1000); left() != "abcen" {
		t.Errorf("by age, left %q", left())
	}
	if prune(root, maxCacheAge, 25); left() != "aben" {
		t.Errorf("by size, left %q", left())
	}
}

func TestUnwritableCacheIsOnlyCold(t *testing.T) {
	f := newFixture(t, nil)
	f.runner.config.CacheDir = f.outside + "/file/cache"
	f.passes(f.writer(), "mkdir -p $XDG_CACHE_HOME && touch $XDG_CACHE_HOME/x")
}
