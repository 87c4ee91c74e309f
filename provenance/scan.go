package provenance

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"

	"golang.org/x/mod/sumdb/tlog"
)

// tornMark is added to a line that was cut short, so that it can never parse.
const tornMark = "#torn"

// A line is one line of a segment. Every whole line that is not a seal is a
// leaf, readable or not, so that no byte of the log escapes the tree.
type line struct {
	data  []byte    // without the newline; only the end, if it is long
	size  int64     // with the newline
	whole bool      // it ends in a newline
	long  bool      // it is over maxRecordSize
	sum   tlog.Hash // set if it is long
}

func (l *line) hash() tlog.Hash {
	if l.long {
		return l.sum
	}
	return tlog.RecordHash(l.data)
}

func (l *line) seal() *seal {
	if l.long || !l.whole {
		return nil
	}
	return parseSeal(l.data)
}

// record returns nil unless the line is a record.
func (l *line) record() *Record {
	r := new(Record)
	if l.long || !l.whole || r.UnmarshalJSON(l.data) != nil || r.Version != formatVersion || r.ID == "" {
		return nil
	}
	r.State = ""
	return r
}

// newer returns an error if the line begins as a record of a later format, of which
// nothing else can be known.
func (l *line) newer() error {
	rest, ok := bytes.CutPrefix(l.data, []byte(`{"v":`))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	if !ok || l.long || l.torn() {
		return nil
	}
	if version, _ := parseCount(string(digits)); version > formatVersion {
		return fmt.Errorf("a record is of version %d, and this program knows only version %d: upgrade Writlet",
			version, formatVersion)
	}
	return nil
}

func (l *line) torn() bool { return !l.whole || bytes.HasSuffix(l.data, []byte(tornMark)) }

// A scanner reads lines of any length in a fixed amount of memory.
type scanner struct{ r *bufio.Reader }

func (s *scanner) reset(f io.ReaderAt, offset int64) {
	s.resetStream(io.NewSectionReader(f, offset, math.MaxInt64-offset))
}

func (s *scanner) resetStream(r io.Reader) {
	if s.r == nil {
		s.r = bufio.NewReaderSize(nil, maxRecordSize+1)
	}
	s.r.Reset(r)
}

// next returns the next line, valid until the next call, or io.EOF.
func (s *scanner) next() (line, error) {
	data, err := s.r.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return s.nextLong(data)
	}
	if len(data) > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	l := line{size: int64(len(data))}
	l.data, l.whole = bytes.CutSuffix(data, []byte("\n"))
	return l, err
}

func (s *scanner) nextLong(start []byte) (line, error) {
	l := line{size: int64(len(start)), long: true}
	h := sha256.New()
	h.Write([]byte{0}) // RFC 6962's prefix for a leaf
	h.Write(start)
	for {
		data, err := s.r.ReadSlice('\n')
		l.size += int64(len(data))
		l.data, l.whole = bytes.CutSuffix(data, []byte("\n"))
		h.Write(l.data)
		if err == nil || errors.Is(err, io.EOF) {
			h.Sum(l.sum[:0])
			return l, nil
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return l, err
		}
	}
}

// lastSeal searches f backwards for a seal that accept takes, and returns the
// offset just after it, or 0 if there is none.
func lastSeal(f io.ReaderAt, size int64, accept func(*seal) bool) (int64, error) {
	// Windows double up to a size that holds any line, and then overlap by one.
	const first, largest = 4 << 10, 4 * (maxRecordSize + 1)
	for end, window := size, int64(first); ; window = min(2*window, largest) {
		start := max(0, end-window)
		buf := make([]byte, end-start)
		if _, err := f.ReadAt(buf, start); err != nil && len(buf) > 0 {
			return 0, err
		}
		for stop := bytes.LastIndexByte(buf, '\n'); stop >= 0; {
			before := bytes.LastIndexByte(buf[:stop], '\n')
			if before < 0 && start > 0 {
				break
			}
			l := line{data: buf[before+1 : stop], whole: true, long: stop-before-1 > maxRecordSize}
			if s := l.seal(); s != nil && accept(s) {
				return start + int64(stop) + 1, nil
			}
			stop = before
		}
		if start == 0 {
			return 0, nil
		}
		if window == largest {
			end = start + maxRecordSize + 2
		}
	}
}
