package git

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/writlet/writlet/internal/disk"
)

// maxIndex bounds both the file, and its names once they are spelt out.
const maxIndex = 256 << 20

var errIndexFormat = errors.New("git's index is not in a form that can be read")

// An Index is what git last saw of the files that it tracks.
type Index struct {
	Entries []Entry
	Written time.Time
	// Split says that most entries are kept in a second file. Entries has those too,
	// though some may since have been changed or removed.
	Split bool

	sharedFile string // the name of that file, if there is one yet
}

// An Entry is what git last saw of one file.
type Entry struct {
	// Name starts at the top of the work tree. In a sparse index, a folder that is
	// left out ends in a slash.
	Name     string
	Modified time.Time
	Size     uint32
	Mode     Mode
	ID       string // the hash of its blob, as bytes
	Sparse   bool   // it is left out of the work tree on purpose
}

// Records reports whether content is that of the entry's blob, as it is or with git's other line ends.
func (e Entry) Records(content []byte) bool {
	return e.hasBlob(content) || e.hasBlob(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")))
}

func (e Entry) hasBlob(content []byte) bool {
	h := sha256.New()
	if len(e.ID) == sha1.Size {
		h = sha1.New()
	}
	fmt.Fprintf(h, "blob %d\x00%s", len(content), content)
	return string(h.Sum(nil)) == e.ID
}

// A Mode is the kind of an entry.
type Mode uint32

// The modes, besides that of a plain file.
const (
	Executable Mode = 0o100755
	Symlink    Mode = 0o120000
	Submodule  Mode = 0o160000
)

// ReadIndex reads the index of a git folder. One that is absent is empty.
func ReadIndex(folder string) (Index, error) {
	return ReadIndexIf(folder, func(string) bool { return true })
}

// ReadIndexIf is [ReadIndex], and reads only real paths that mayRead allows. If the second
// file of a split index cannot be read, it returns the first one's entries with the error.
func ReadIndexIf(folder string, mayRead func(path string) bool) (Index, error) {
	index, err := readIndexFile(filepath.Join(folder, "index"), mayRead)
	if errors.Is(err, fs.ErrNotExist) {
		return Index{}, nil
	}
	if index.sharedFile == "" {
		return index, err
	}
	shared, err := readIndexFile(filepath.Join(folder, index.sharedFile), mayRead)
	// An entry without a name stands in for one of the shared file.
	all := slices.Concat(index.Entries, shared.Entries)
	index.Entries = slices.DeleteFunc(all, func(e Entry) bool { return e.Name == "" })
	return index, err
}

func readIndexFile(name string, mayRead func(string) bool) (Index, error) {
	at, err := disk.Resolve(name)
	switch {
	case err != nil:
		return Index{}, err
	case !mayRead(at.Path):
		return Index{}, fs.ErrPermission
	case at.Info == nil:
		return Index{}, fs.ErrNotExist
	case !at.IsFile():
		return Index{}, errIndexFormat
	case at.Info.Size() > maxIndex:
		return Index{}, fmt.Errorf("git's index is larger than the limit of %d MiB", maxIndex>>20)
	}
	f, info, err := disk.Host{}.Open(at.Path)
	if err != nil {
		return Index{}, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxIndex))
	if err != nil {
		return Index{}, err
	}
	// The file does not say which hash its repository uses.
	for _, hashSize := range []int{sha1.Size, sha256.Size} {
		if index, ok := parseIndex(data, hashSize); ok {
			index.Written = info.ModTime()
			return index, nil
		}
	}
	return Index{}, errIndexFormat
}

// The layout of an index, from gitformat-index(5).
const (
	headerSize          = 12
	statSize            = 40
	extensionHeaderSize = 8

	flagExtended     = 0x4000 // two more bytes of flags follow
	flagSkipWorktree = 0x4000 // among those
	flagNameLength   = 0xfff
)

// parseIndex reads versions 2 to 4.
func parseIndex(data []byte, hashSize int) (Index, bool) {
	if len(data) < headerSize || string(data[:4]) != "DIRC" {
		return Index{}, false
	}
	version := binary.BigEndian.Uint32(data[4:])
	if version < 2 || version > 4 {
		return Index{}, false
	}
	var index Index
	rest := data[headerSize:]
	previous, total := "", 0
	for range binary.BigEndian.Uint32(data[8:]) {
		e, size := parseEntry(rest, version, hashSize, previous)
		total += len(e.Name)
		if size == 0 || total > maxIndex {
			return Index{}, false
		}
		index.Entries = append(index.Entries, e)
		previous = e.Name
		rest = rest[size:]
	}
	index.Split = bytes.HasPrefix(rest, []byte("link")) && len(rest) >= extensionHeaderSize+hashSize
	if index.Split {
		if id := rest[extensionHeaderSize:][:hashSize]; len(bytes.Trim(id, "\x00")) > 0 {
			index.sharedFile = "sharedindex." + hex.EncodeToString(id)
		}
	}
	return index, isTrailer(rest, hashSize)
}

// parseEntry returns the entry that data begins with and its size, which is 0 if it is malformed.
func parseEntry(data []byte, version uint32, hashSize int, previous string) (e Entry, size int) {
	size = statSize + hashSize + 2
	if len(data) < size+2 {
		return Entry{}, 0
	}
	word := func(i int) uint32 { return binary.BigEndian.Uint32(data[4*i:]) }
	e = Entry{Modified: time.Unix(int64(word(2)), int64(word(3))), Mode: Mode(word(6)), Size: word(9)}
	e.ID = string(data[statSize:][:hashSize])
	flags := binary.BigEndian.Uint16(data[size-2:])
	if flags&flagExtended != 0 {
		e.Sparse = binary.BigEndian.Uint16(data[size:])&flagSkipWorktree != 0
		size += 2
	}
	if version == 4 { // a name is spelt as a change to the end of the previous one
		dropped, n := varint(data[size:])
		e.Name = previous[:max(0, len(previous)-dropped)]
		size += n
	}
	suffix, _, ended := bytes.Cut(data[size:], []byte{0})
	e.Name += string(suffix)
	size += len(suffix) + 1
	if version < 4 { // entries are padded to eight bytes
		size = (size + 7) &^ 7
	}
	if !ended || size > len(data) || min(len(e.Name), flagNameLength) != int(flags&flagNameLength) {
		return Entry{}, 0
	}
	return e, size
}

// isTrailer reports whether data is extensions and then a checksum. Entries alone
// can parse under the wrong size of hash.
func isTrailer(data []byte, hashSize int) bool {
	for len(data) >= extensionHeaderSize+hashSize {
		size := int64(binary.BigEndian.Uint32(data[4:]))
		data = data[min(extensionHeaderSize+size, int64(len(data))):]
	}
	return len(data) == hashSize
}

// varint reads up to three bytes of git's encoding, which is more than a path needs.
func varint(data []byte) (n, size int) {
	for _, b := range data[:min(len(data), 3)] {
		n = n<<7 | int(b&0x7f)
		size++
		if b < 0x80 {
			break
		}
		n++
	}
	return n, size
}
