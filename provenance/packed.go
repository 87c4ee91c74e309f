package provenance

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// An archive is a folder of segments, each compressed with gzip. The comment in the
// gzip header gives the format's version and the name of the log's key.
const (
	packedSuffix  = ".gz"
	packedFormat  = "writlet archive "
	packedVersion = "1"
)

func packedPath(dir string, first int64) string { return segmentPath(dir, first) + packedSuffix }

// A packed reads one file of an archive. What it cannot decompress is damage.
type packed struct {
	text *gzip.Reader
	at   Location
	key  string // the name, as the file gives it
}

func unpack(f io.Reader, first int64) (*packed, error) {
	p := &packed{at: Location{Index: first, File: filepath.Base(packedPath("", first))}}
	var err error
	if p.text, err = gzip.NewReader(f); err != nil {
		return nil, p.explain(err)
	}
	rest, isOurs := strings.CutPrefix(p.text.Comment, packedFormat)
	version, key, _ := strings.Cut(rest, " ")
	if isOurs && version != packedVersion {
		return nil, fmt.Errorf("%s is of version %.8q, and this program knows only version %s: upgrade Writlet",
			p.at.File, version, packedVersion)
	}
	p.key = key
	return p, nil
}

func (p *packed) Read(b []byte) (int, error) {
	n, err := p.text.Read(b)
	if err != nil && !errors.Is(err, io.EOF) {
		err = p.explain(err)
	}
	return n, err
}

func (p *packed) explain(err error) error {
	if _, isIO := errors.AsType[*fs.PathError](err); isIO {
		return err
	}
	return damage(p.at, "the file cannot be decompressed: %v", err)
}

// checkOwner refuses a folder that holds the archive of another log.
func checkOwner(dir, key string) error {
	firsts, _, err := listNumbered(dir, segmentSuffix+packedSuffix)
	if err != nil || len(firsts) == 0 {
		return err
	}
	f, err := openRegular(packedPath(dir, firsts[0]), os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // nothing was written
	p, err := unpack(f, firsts[0])
	if err == nil && p.key != key {
		err = fmt.Errorf("%s is not of this log: give each log an archive of its own", f.Name())
	}
	return err
}

// pack stores the first size bytes of lines, which begin at the index first.
func pack(dir, key string, first int64, lines *io.SectionReader, size int64) error {
	if err := checkReplaceable(dir, first, io.NewSectionReader(lines, 0, lines.Size())); err != nil {
		return err
	}
	return replaceFile(packedPath(dir, first), func(w io.Writer) error {
		z := gzip.NewWriter(w)
		z.Comment = packedFormat + packedVersion + " " + key
		_, err := io.CopyN(z, lines, size)
		return errors.Join(err, z.Close())
	})
}

// checkReplaceable lets a file be replaced only if the log still holds all of it, as it
// does after an interrupted run, and does not after it was restored from a backup.
func checkReplaceable(dir string, first int64, live io.Reader) error {
	f, err := openRegular(packedPath(dir, first), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // nothing was written
	old, err := unpack(f, first)
	stored, held := make([]byte, 32<<10), make([]byte, 32<<10)
	for err == nil {
		var n int
		n, err = old.Read(stored)
		if m, _ := io.ReadFull(live, held[:n]); !bytes.Equal(stored[:n], held[:m]) {
			return fmt.Errorf("%s holds records that the log does not: archive to another folder", f.Name())
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// replaceFile makes a file appear whole and durable. The temporary name is fixed, so
// that crashes leave at most one; the caller holds the archiver's lock.
func replaceFile(path string, write func(io.Writer) error) error {
	temporary := filepath.Join(filepath.Dir(path), ".archiving")
	_ = os.Remove(temporary) // if it stays, creating it fails
	f, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(f, 64<<10)
	if err = errors.Join(write(out), out.Flush(), f.Sync(), f.Close()); err == nil {
		archiveStep()
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary) // only tidying
		return err
	}
	archiveStep()
	return syncDir(filepath.Dir(path))
}
