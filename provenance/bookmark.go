package provenance

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"
)

const (
	// bookmarkFile has a fixed size within one sector, so that it is overwritten
	// in one write, even on a full disk.
	bookmarkFile    = "shipped"
	bookmarkSize    = 256
	bookmarkVersion = 1
)

// A bookmark says how much of a log its sink has. The zero one is the log's start.
type bookmark struct {
	Version int `json:"version"`
	// Size and Root are the tree that has been delivered.
	Size int64     `json:"size"`
	Root tlog.Hash `json:"root"`
	// Its checkpoint ends at this offset and line of this segment.
	Segment int64 `json:"segment"`
	Offset  int64 `json:"offset"`
	Line    int   `json:"line"`
	// Offered, if not zero, is the end of a batch that the sink may have. Whoever
	// tries next must offer that same batch, however much the log has grown.
	Offered int64 `json:"offered"`
}

func parseBookmark(data []byte) (bookmark, error) {
	var b bookmark
	if len(bytes.Trim(data, "\x00")) == 0 { // a crash came before its first sync, and so before any batch
		return b, nil
	}
	err := json.Unmarshal(data, &b)
	if b.Version > bookmarkVersion {
		return bookmark{}, fmt.Errorf("it is of version %d, and this program knows only version %d: upgrade Writlet",
			b.Version, bookmarkVersion)
	}
	isSound := err == nil && b.Version == bookmarkVersion && min(b.Size, b.Segment, b.Offset, int64(b.Line)) >= 0 &&
		b.Segment <= b.Size && (b.Size == 0) == (b.Offset == 0) && (b.Offered == 0 || b.Offered > b.Size)
	if !isSound {
		return bookmark{}, errors.New("it is damaged: remove it, and the sink's copy, to deliver the whole log again")
	}
	return b, nil
}

func (b bookmark) encode() []byte {
	b.Version = bookmarkVersion
	return append(fmt.Appendf(nil, "%-*s", bookmarkSize-1, encode(&b)), '\n')
}

func loadBookmark(dir string) (bookmark, error) {
	f, err := openRegular(filepath.Join(dir, bookmarkFile), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return bookmark{}, nil
	}
	if err != nil {
		return bookmark{}, err
	}
	defer f.Close()                                             //nolint:errcheck // nothing was written
	data, err := io.ReadAll(io.LimitReader(f, 16*bookmarkSize)) // a later version may be larger
	if err != nil {
		return bookmark{}, err
	}
	b, err := parseBookmark(data)
	if err != nil {
		return bookmark{}, fmt.Errorf("%s: %w", f.Name(), err)
	}
	return b, nil
}

// save syncs only an offer. To forget a delivery costs no more than a repeat of that batch.
func (b bookmark) save(dir string) error {
	f, err := openRegular(filepath.Join(dir, bookmarkFile), os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(b.encode(), 0)
	if err == nil && b.Offered != 0 {
		err = f.Sync()
	}
	if err == nil && b.Size == 0 {
		err = syncDir(dir)
	}
	return errors.Join(err, f.Close())
}
