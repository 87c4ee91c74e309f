package toolchain

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
)

// GoCacheDir is the folder of Go's build cache, in the sandbox's cache.
const GoCacheDir = "go-build"

// A GoCache is the host's build cache. Commands never see it. They get a copy of
// an entry when they name its action, which is a digest of all that went into it.
type GoCache struct {
	dir     string // a real path
	sources goSources
}

// goCache returns nil if the host has none that the workspace has no say in.
func (h *Host) goCache(command string) *GoCache {
	dir := h.goSetting("GOCACHE", command)
	if dir == "" {
		dir = filepath.Join(h.folder("XDG_CACHE_HOME", ".cache"), "go-build")
	}
	if at, ok := h.trusted(dir); ok && filepath.IsAbs(dir) {
		return &GoCache{at.Path, h.goSources(command)}
	}
	return nil
}

// An entry has its action, and the id, size and time of its output. Go has kept this form since 1.10.
var goEntry = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^v1 ([0-9a-f]{64}) ([0-9a-f]{64}) +(\d+) +\d+\n$`)
})

var errNotSupplied = errors.New("it is no entry that commands may have")

// Supply copies the entry of that name, and its output, into the sandbox's cache. Commands
// choose the name, and may have put anything in the way. canRead tells which files they may read.
func (c *GoCache) Supply(cache, name string, canRead func(file string) bool) error {
	from, err := os.OpenRoot(c.dir)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	entry, err := readGoEntry(from, name)
	if err != nil {
		return err
	}
	fields := goEntry().FindSubmatch(entry)
	if fields == nil || name != goFileName(fields[1], "-a") {
		return errNotSupplied
	}
	outputName := goFileName(fields[2], "-d")
	output, size, err := openRegular(from, outputName)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	if strconv.FormatInt(size, 10) != string(fields[3]) || isOfTest(output, size) {
		return errNotSupplied
	}
	if startsWith(output, "go index ") && !c.sources.areReadable(string(fields[1]), output, canRead) {
		return errNotSupplied
	}

	to, err := os.OpenRoot(cache)
	if err != nil {
		return err
	}
	defer func() { _ = to.Close() }()
	// Many actions have the same output.
	if err := putNew(to, filepath.Join(GoCacheDir, outputName), output); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return putNew(to, filepath.Join(GoCacheDir, name), bytes.NewReader(entry))
}

func goFileName(id []byte, suffix string) string { return string(id[:2]) + "/" + string(id) + suffix }

func readGoEntry(cache *os.Root, name string) ([]byte, error) {
	f, _, err := openRegular(cache, name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	const longest = 256 // an entry has 175 bytes
	return io.ReadAll(io.LimitReader(f, longest))
}

func openRegular(dir *os.Root, name string) (f *os.File, size int64, err error) {
	if f, err = dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0); err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0, errors.Join(errNotSupplied, err, f.Close())
	}
	return f, info.Size(), nil
}

func startsWith(output io.ReaderAt, start string) bool {
	head := make([]byte, len(start))
	n, _ := output.ReadAt(head, 0) // an error fails the next read too
	return string(head[:n]) == start
}

// isOfTest reports whether an output is from a test, which had the user's own access.
func isOfTest(output io.ReaderAt, size int64) bool {
	if startsWith(output, "# test log") {
		return true
	}
	// Go knows what a test printed by its last line.
	const longestLine = 8 << 10 // it names a package, and the patterns of -coverpkg
	tail := make([]byte, min(size, longestLine))
	if _, err := output.ReadAt(tail, size-int64(len(tail))); err != nil {
		return true
	}
	tail = bytes.TrimSuffix(tail, []byte("\n"))
	return bytes.HasPrefix(tail[bytes.LastIndexByte(tail, '\n')+1:], []byte("ok  \t"))
}

// putNew writes through nothing that is there. Go takes a file that is short for one that is absent.
func putNew(dir *os.Root, name string, content io.Reader) error {
	f, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}
