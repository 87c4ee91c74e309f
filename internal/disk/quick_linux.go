package disk

import (
	"errors"
	"io"
	"io/fs"
	"sync"

	"golang.org/x/sys/unix"
)

// Types is like List, but gives only names and types, which saves a system call
// for each.
func (Host) Types(path string) ([]*Info, error) {
	folder, err := openListing(path)
	if err != nil {
		return nil, err
	}
	entries, err := folder.ReadDir(-1)
	infos := make([]*Info, len(entries))
	for i, e := range entries {
		infos[i] = &Info{name: e.Name(), mode: e.Type()}
	}
	return infos, errors.Join(Bare(err), folder.Close())
}

// Stream is like Open, for reading through once. An os.File would add a third
// to the cost of a small file. The result must be closed: no finaliser does it.
func (Host) Stream(path string) (io.ReadCloser, error) {
	fd, info, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	return &stream{fd: fd, size: info.size}, nil
}

type stream struct {
	mu         sync.Mutex
	fd         int // -1 once closed
	size, read int64
}

func (s *stream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.fd < 0:
		return 0, fs.ErrClosed
	case s.read > 0 && s.read == s.size:
		return 0, io.EOF
	}
	n, err := retry(func() (int, error) { return unix.Read(s.fd, p) })
	if n <= 0 && err == nil && len(p) > 0 {
		err = io.EOF
	}
	s.read += int64(max(n, 0))
	return max(n, 0), err
}

func (s *stream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fd < 0 {
		return fs.ErrClosed
	}
	release(s.fd)
	s.fd = -1
	return nil
}
