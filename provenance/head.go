package provenance

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

const (
	// headFile repeats the last synced checkpoint, so that losing the end of
	// the log does not look like a crash. It has a fixed size, to be
	// overwritten in one write.
	headFile = "head"
	headSize = 512
	// headTries is for a read that meets such a write half way.
	headTries = 3
)

func padHead(signed string) []byte {
	return append([]byte(signed), bytes.Repeat([]byte("\n"), max(0, headSize-len(signed)))...)
}

// readHead returns the tree in dir's head file. It is the zero Tree if there is
// an error, or if no head has been written.
func readHead(dir string, key note.Verifier) (tlog.Tree, error) {
	f, err := openRegular(filepath.Join(dir, headFile), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return tlog.Tree{}, nil
	}
	if err != nil {
		return tlog.Tree{}, err
	}
	defer f.Close() //nolint:errcheck // nothing was written
	for range headTries {
		data, err := io.ReadAll(io.NewSectionReader(f, 0, headSize+1))
		if err != nil || len(bytes.Trim(data, "\x00")) == 0 { // it is not synced, so a power cut may leave zeros
			return tlog.Tree{}, err
		}
		signed := strings.TrimRight(string(data), "\n") + "\n"
		t, err := openCheckpoint(signed, key)
		if err == nil && canonical(signed) && bytes.Equal(data, padHead(signed)) {
			return t, nil
		}
	}
	return tlog.Tree{}, damage(Location{File: headFile},
		"the file was changed, so it cannot show whether the log was cut short; remove it to verify without it")
}
