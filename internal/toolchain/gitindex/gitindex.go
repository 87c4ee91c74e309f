// Package gitindex lists the files that git tracks, without running git: a
// repository's settings can make git run anything.
package gitindex

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// maxSize bounds both the file, and its names once they are spelt out.
const maxSize = 256 << 20

var errFormat = errors.New("git's index is not in a form that can be read")

// Tracked returns the paths in the index of a git folder, from the top of its
// work tree. Of a sparse index, a folder that is left out ends in a slash.
func Tracked(gitDir string) (names []string, err error) {
	entries, err := Entries(gitDir, openPlain)
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names, err
}

// openPlain does not wait for a FIFO's writer.
func openPlain(name string) (*os.File, error) {
	return os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// Entries is like [Tracked], and reads only what open gives it. Of a split index,
// it may give what git saw earlier.
func Entries(gitDir string, open func(name string) (*os.File, error)) ([]Entry, error) {
	entries, rest, hashSize, err := read(open, filepath.Join(gitDir, "index"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	// A split index keeps most entries elsewhere. Some of those may since have gone.
	if link, ok := bytes.CutPrefix(rest, []byte("link")); ok && len(link) >= 4+hashSize {
		var shared []Entry
		if id := link[4 : 4+hashSize]; len(bytes.Trim(id, "\x00")) > 0 {
			shared, _, _, err = read(open, filepath.Join(gitDir, "sharedindex."+hex.EncodeToString(id)))
		}
		entries = slices.DeleteFunc(append(entries, shared...), func(e Entry) bool { return e.Name == "" })
	}
	return entries, err
}

// An Entry is what git last saw of one file.
type Entry struct {
	Name     string
	Modified time.Time
	Size     uint32
	Mode     Mode
	Sparse   bool // it is left out of the work tree on purpose
}

// A Mode is the kind of an entry.
type Mode uint32

// The modes, besides that of a plain file.
const (
	Executable Mode = 0o100755
	Symlink    Mode = 0o120000
	Submodule  Mode = 0o160000
)

// Parse returns the entries of an index file. It reports false if they are not all
// there, as in a split index.
func Parse(data []byte) ([]Entry, bool) {
	entries, rest, _, err := parseEither(data)
	return entries, err == nil && !bytes.HasPrefix(rest, []byte("link"))
}

func read(open func(string) (*os.File, error), name string) (entries []Entry, rest []byte, hashSize int, err error) {
	f, err := open(name)
	if err != nil {
		return nil, nil, 0, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, nil, 0, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxSize {
		return nil, nil, 0, errFormat
	}
	data, err := io.ReadAll(io.LimitReader(f, maxSize))
	if err != nil {
		return nil, nil, 0, err
	}
	return parseEither(data)
}

func parseEither(data []byte) (entries []Entry, rest []byte, hashSize int, err error) {
	for _, hashSize := range []int{sha1.Size, sha256.Size} {
		if entries, rest, ok := parse(data, hashSize); ok {
			return entries, rest, hashSize, nil
		}
	}
	return nil, nil, 0, errFormat
}

// parse reads versions 2 to 4, and returns what follows the entries.
func parse(data []byte, hashSize int) (entries []Entry, rest []byte, ok bool) {
	const headerSize, statSize, extended, skipWorktree, longest = 12, 40, 0x4000, 0x4000, 0xfff
	if len(data) < headerSize || string(data[:4]) != "DIRC" {
		return nil, nil, false
	}
	version, count := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	name, total := "", 0
	for rest = data[headerSize:]; count > 0; count-- {
		start := statSize + hashSize + 2
		if len(rest) < start+2 {
			return nil, nil, false
		}
		flags, prefix := binary.BigEndian.Uint16(rest[start-2:]), ""
		sparse := flags&extended != 0 && binary.BigEndian.Uint16(rest[start:])&skipWorktree != 0
		if flags&extended != 0 {
			start += 2
		}
		if version == 4 {
			dropped, size := varint(rest[start:])
			prefix, start = name[:max(0, len(name)-dropped)], start+size
		}
		suffix, _, ended := bytes.Cut(rest[start:], []byte{0})
		next := start + len(suffix) + 1
		if version < 4 {
			next = (next + 7) &^ 7
		}
		name = prefix + string(suffix)
		if total += len(name); !ended || next > len(rest) || min(len(name), longest) != int(flags&longest) || total > maxSize {
			return nil, nil, false
		}
		word := func(i int) uint32 { return binary.BigEndian.Uint32(rest[4*i:]) }
		entries, rest = append(entries, Entry{name, time.Unix(int64(word(2)), int64(word(3))), word(9), Mode(word(6)), sparse}), rest[next:]
	}
	return entries, rest, version >= 2 && version <= 4 && isTrailer(rest, hashSize)
}

// isTrailer reports whether data is extensions and then a checksum. Entries alone
// can parse under the wrong size of hash.
func isTrailer(data []byte, hashSize int) bool {
	const headerSize = 8
	for len(data) >= headerSize+hashSize {
		size := int64(binary.BigEndian.Uint32(data[4:]))
		data = data[min(headerSize+size, int64(len(data))):]
	}
	return len(data) == hashSize
}

// varint reads up to three bytes of git's encoding, which is more than a path needs.
func varint(data []byte) (n, size int) {
	for _, b := range data[:min(len(data), 3)] {
		if n, size = n<<7|int(b&0x7f), size+1; b < 0x80 {
			break
		}
		n++
	}
	return n, size
}
