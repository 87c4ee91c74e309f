package toolchain

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/writlet/writlet/internal/disk"
)

// goSources are the standard library and the module cache. Go keeps an index of what their
// files import, and making those afresh is half the time of a first build.
//
// An index is named by its files' paths, sizes and times, which a command may know without
// being able to read them. So the name is worked out again here, as Go does it. Should Go
// change its way, none matches, and builds are only slower.
type goSources struct {
	version, library string
	modules          func() map[string]string // their folders, by the actions of their indexes
}

func (h *Host) goSources(command string) goSources {
	root := h.goRoot(command)
	version, _, _ := strings.Cut(h.read(filepath.Join(root, "VERSION")), "\n")
	cache, _ := h.goFolders(command)
	return goSources{version, filepath.Join(root, "src"), sync.OnceValue(func() map[string]string {
		modules := map[string]string{}
		_ = filepath.WalkDir(cache+"/", func(dir string, entry fs.DirEntry, _ error) error {
			if entry == nil || !entry.IsDir() {
				return nil
			}
			isModule := strings.Contains(entry.Name(), "@")
			if isModule {
				modules[goAction(version, fmt.Sprintf("module index %s go index v2 %s\n", version, dir))] = dir
			}
			if isModule || dir == filepath.Join(cache, "cache") {
				return fs.SkipDir
			}
			return nil
		})
		return modules
	})}
}

func goAction(version, inputs string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(version+inputs)))
}

// areReadable reports whether an index is of these sources, and of readable files alone.
func (s goSources) areReadable(action string, index io.ReaderAt, canRead func(file string) bool) bool {
	dir := filepath.Join(s.library, firstPackage(index))
	if s.actionOf(dir) == action {
		return allReadable(dir, false, canRead)
	}
	dir, isModule := s.modules()[action]
	return isModule && allReadable(dir, true, canRead)
}

// actionOf returns the action of the index of a package in the standard library.
func (s goSources) actionOf(dir string) string {
	var inputs strings.Builder
	fmt.Fprintf(&inputs, "modroot %s\npackage %s go index v2 %s\n", s.library, s.version, dir)
	list, _ := os.ReadDir(dir) // after any error, the action matches none
	for _, entry := range list {
		if info, err := entry.Info(); err == nil && !info.IsDir() {
			fmt.Fprintf(&inputs, "file %v %v %v\n", info.Name(), info.ModTime(), info.Size())
		}
	}
	return goAction(s.version, inputs.String())
}

// firstPackage returns a folder, from the root of its module, or "" if the index is of another form.
func firstPackage(index io.ReaderAt) string {
	var head struct {
		Version                 [len("go index v2\n")]byte
		Strings, Packages, Name uint32
	}
	if binary.Read(io.NewSectionReader(index, 0, int64(binary.Size(head))), binary.LittleEndian, &head) != nil {
		return ""
	}
	text := make([]byte, 128) // a length below 128 takes one byte, and the library has no longer name
	n, _ := index.ReadAt(text, int64(head.Strings)+int64(head.Name))
	if int(text[0]) >= n {
		return ""
	}
	return string(text[1 : 1+text[0]])
}

func allReadable(dir string, isDeep bool, canRead func(file string) bool) bool {
	at, err := disk.Resolve(dir)
	return err == nil && filepath.WalkDir(at.Path, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && !isDeep && name != at.Path:
			return fs.SkipDir
		case !entry.IsDir() && (!entry.Type().IsRegular() || !canRead(name)):
			return errNotSupplied
		}
		return nil
	}) == nil
}
