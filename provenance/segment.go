package provenance

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
)

// segmentSize is part of the format: a segment ends with the first seal that
// reaches it, so every process knows when to move on without being told. It ends
// earlier if the next one exists.
const segmentSize = 16 << 20

const segmentSuffix = ".jsonl"

// segmentPath names a segment after the index of its first line.
func segmentPath(dir string, first int64) string {
	return filepath.Join(dir, fmt.Sprintf("%016d%s", first, segmentSuffix))
}

// listSegments returns the first index of each segment, in order, and the
// names of other files that a shell's *.jsonl would take for segments.
func listSegments(dir string) (firsts []int64, others []string, err error) {
	return listNumbered(dir, segmentSuffix)
}

func listNumbered(dir, suffix string) (firsts []int64, others []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		digits, ok := strings.CutSuffix(entry.Name(), suffix)
		if !ok {
			continue
		}
		if n, err := strconv.ParseUint(digits, 10, 63); err == nil && len(digits) == 16 {
			firsts = append(firsts, int64(n))
		} else {
			others = append(others, entry.Name())
		}
	}
	return firsts, others, err
}

// openRegular refuses a pipe or a device, where reading might never end.
func openRegular(path string, flag int) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return os.OpenFile(path, flag, 0o600)
}

// A file is what writing needs of an os.File. Tests put faults behind it.
type file interface {
	io.ReaderAt
	io.WriterAt
	io.Seeker
	io.Closer
	Stat() (fs.FileInfo, error)
	Sync() error
}

func openFile(path string) (file, error) { return openRegular(path, os.O_RDWR|os.O_CREATE) }

// A segment is a file being written.
type segment struct {
	file
	first int64
	path  string
	info  fs.FileInfo

	mu     sync.Mutex // syncing happens outside the log's locks
	synced int64
	named  bool // its folder has been synced
	failed bool // the last sync did
}

// inPlace reports whether the open file is still the one that readers see.
func (s *segment) inPlace() bool {
	info, err := os.Stat(s.path)
	return err == nil && os.SameFile(info, s.info)
}

// syncTo makes the first size bytes durable.
func (s *segment) syncTo(size int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size <= s.synced {
		return nil
	}
	if s.failed {
		// Linux marks pages clean when writing them fails, and the next sync
		// would succeed without them. Write them again.
		end, err := s.Seek(0, io.SeekEnd)
		if err != nil {
			return err
		}
		unsynced := io.NewSectionReader(s, s.synced, end-s.synced)
		if _, err := io.Copy(io.NewOffsetWriter(s, s.synced), unsynced); err != nil {
			return err
		}
	}
	err := s.Sync()
	s.failed = err != nil
	if s.failed {
		return err
	}
	if !s.named {
		if err := syncDir(filepath.Dir(s.path)); err != nil {
			return err
		}
	}
	s.synced = size
	s.named = true
	return nil
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // it has no such call
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// makeDir creates a private folder and its parents, durably.
func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || filepath.Dir(dir) == dir {
		return err
	}
	if err := makeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(dir))
}
