package undo

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
)

// maxSummed bounds the files that a seal reads. A larger one is known by its size and time.
const maxSummed = 8 << 20

// openFile opens the regular file at a path that passes through no symlink.
func openFile(path string, flags int) (*os.File, error) {
	f, err := open(disk.Entry{Dir: unix.AT_FDCWD, Name: path}, flags)
	if err != nil {
		return nil, err
	}
	if s, err := stat(disk.Entry{Dir: int(f.Fd())}); err != nil || !s.isFile() {
		closeRead(f)
		return nil, errors.Join(disk.ErrNotRegular, err)
	}
	return f, nil
}

// A reader describes many paths, and is quickest if they come folder by folder.
type reader struct {
	dir   string
	entry disk.Entry
	buf   []byte
}

func (r *reader) close() {
	if r.dir != "" {
		r.entry.Close()
		r.dir = ""
	}
}

// look describes a node. With summed, a small file's state has its sum, which is to notice an
// edit that kept its size and time, and to overlook a change of time alone. Whoever could
// forge it could as well remove the file.
func (r *reader) look(n *node, summed bool) (state, error) {
	if dir := n.parent.path() + "/."; dir != r.dir {
		r.close()
		fd, err := disk.OpenAt(unix.AT_FDCWD, dir, unix.O_PATH|unix.O_DIRECTORY, 0)
		if isAbsent(err) {
			return state{}, nil
		} else if err != nil {
			return state{}, err
		}
		r.dir, r.entry.Dir = dir, fd
	}
	r.entry.Name = n.name
	s, err := stat(r.entry)
	s.sum = indexSum(r.entry, s)
	if summed && s.sum == 0 && s.isFile() && s.size <= maxSummed {
		s.sum = r.sum(s.size)
	}
	return s, err
}

// sum returns 0 if the file cannot be read.
func (r *reader) sum(size int64) int64 {
	fd, err := disk.OpenAt(r.entry.Dir, r.entry.Name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return 0
	}
	defer func() { _ = unix.Close(fd) }() // it was only read
	if r.buf == nil {
		r.buf = make([]byte, 32<<10)
	}
	var sum uint32
	for size > 0 {
		n, err := unix.Read(fd, r.buf)
		if err != nil || n == 0 {
			return 0
		}
		sum = crc32.Update(sum, castagnoli, r.buf[:n])
		size -= int64(n)
	}
	return sumOfContent | int64(sum)
}

// startsWith reports whether the file at whole starts with all of the file at part.
func startsWith(whole, part string) bool {
	a, err := openFile(whole, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer closeRead(a)
	b, err := openFile(part, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer closeRead(b)
	bufA, bufB := make([]byte, 32<<10), make([]byte, 32<<10)
	for {
		n, err := b.Read(bufB)
		if err != nil {
			return errors.Is(err, io.EOF)
		}
		if _, err := io.ReadFull(a, bufA[:n]); err != nil || !bytes.Equal(bufA[:n], bufB[:n]) {
			return false
		}
	}
}

// fill gives the file at path, which it opens with flags, the content of the file at source.
func fill(path string, flags int, source string) error {
	from, err := openFile(source, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer closeRead(from)
	to, err := openFile(path, unix.O_WRONLY|flags)
	if err != nil {
		return err
	}
	step()
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) != nil {
		_, err = io.Copy(to, from)
	}
	return errors.Join(disk.Bare(err), disk.Bare(to.Close()))
}
