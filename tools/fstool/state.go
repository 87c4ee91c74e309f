package fstool

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"hash/maphash"
	"io"
	"io/fs"
	"sync"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/pathglob"
)

// These keep the calls of one process, under whatever guard, from undoing each
// other's checks. None is held while the guard waits for an approval.
var (
	// layout is held alone by a move or removal, and shared by other changes.
	layout sync.RWMutex
	// contents are held, by path, from comparing a file to replacing it.
	contents    [64]sync.Mutex
	contentSeed = maphash.MakeSeed()
)

func lockContent(path string) (unlock func()) {
	mu := &contents[maphash.String(contentSeed, pathglob.Fold(path))%uint64(len(contents))]
	mu.Lock()
	return mu.Unlock
}

// A version is what a file held at one moment. The zero version is no file.
type version struct {
	info   *disk.Info
	digest string // empty unless it is a regular file that the host can read whole
}

func (f *Files) version(path string) (version, error) {
	info, err := f.store.Lstat(path)
	if disk.IsAbsent(err) {
		return version{}, nil
	}
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxWhole {
		return version{info: info}, err
	}
	file, opened, err := f.store.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return version{info: info}, nil
	}
	if err != nil {
		return version{}, err
	}
	defer discard(file)
	h := sha256.New()
	_, err = io.Copy(h, io.LimitReader(file, maxWhole+1))
	return version{opened, digestOf(h)}, disk.Bare(err)
}

// stateOf returns the state of one path, to which an approval is bound.
func (f *Files) stateOf(path string) func() (string, error) {
	return func() (string, error) {
		v, err := f.version(path)
		h := sha256.New()
		switch {
		case v.info.IsDir():
			fmt.Fprint(h, "folder")
		case v.digest != "":
			fmt.Fprint(h, v.info.Mode(), v.digest)
		default:
			fmt.Fprint(h, v.info.Stamp())
		}
		return digestOf(h), err
	}
}

// describe binds an approval to what is at the call's path, and to the mode that something new
// would get there. That is shown unless it is the usual one.
func (c *call) describe(perm, usual fs.FileMode) {
	c.action.State = func() (string, error) {
		state, err := c.stateOf(c.At.Path)()
		return fmt.Sprintf("%s %#o", state, perm), err
	}
	if c.At.Err != nil && perm != usual {
		c.action.Details = func(bool) []string { return []string{fmt.Sprintf("mode: %#o", perm.Perm())} }
	}
}

// stateOfContents is stateOf for top and all beneath it.
func (f *Files) stateOfContents(top string) func() (string, error) {
	return func() (string, error) {
		contents, err := fileop.ContentsOf(f.store, top)
		if err != nil && !disk.IsAbsent(err) {
			return "", err
		}
		h := sha256.New()
		for _, item := range contents {
			fmt.Fprintf(h, "%q %s\n", item.Rel, item.Info.Stamp())
		}
		return digestOf(h), nil
	}
}

// digestOf spells a SHA-256 sum as the log does.
func digestOf(h hash.Hash) string { return "sha256:" + hex.EncodeToString(h.Sum(nil)) }
