package provenance

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// A Location names a record and a line of the log.
type Location struct {
	Index int64  `json:"index"`
	ID    string `json:"id,omitempty"` // as it now reads; empty if it is gone
	File  string `json:"file"`         // within the log's folder
	Line  int    `json:"line"`         // from 1; 0 for the file as a whole
}

func (l Location) String() string {
	s := l.File
	if l.Line > 0 {
		s += fmt.Sprintf(":%d", l.Line)
	}
	if l.File != headFile && l.File != startFile {
		s += fmt.Sprintf(": record %d", l.Index)
	}
	if l.ID != "" {
		s += " (" + l.ID + ")"
	}
	return s
}

// A DamageError says where a log differs from what was written. If the fault
// is in a checkpoint, the line is the checkpoint's and the record is the last
// one before it.
type DamageError struct {
	Location
	Problem string `json:"problem"`
}

func (e *DamageError) Error() string { return fmt.Sprintf("%v: %s", e.Location, e.Problem) }

func damage(at Location, format string, args ...any) *DamageError {
	return &DamageError{at, fmt.Sprintf(format, args...)}
}

var idPattern = regexp.MustCompile(`[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`)

// findID returns the id near the start of a line, however damaged the rest is.
// It returns nothing but an id, so the result is safe to print.
func findID(data []byte) string { return string(idPattern.Find(data[:min(len(data), idEnd)])) }

// idEnd is past the end of any record's id.
const idEnd = 80

// A cursor reads the lines of every segment in turn.
type cursor struct {
	dir     string
	archive string // if set, it has the segments before the start
	start   *start
	firsts  []int64            // the segments still to come
	pinned  map[int64]*os.File // some of them, opened early
	// entering, if set, is called before each segment.
	entering func(first int64) error

	f       *os.File
	text    io.ReaderAt // the segment within f, unless it is compressed
	first   int64
	name    string
	number  int   // of the line last returned
	offset  int64 // the end of the last whole line
	partial bool  // the line last returned had no end yet
	scanner scanner
}

// errMoved is for a reader that an archiver overtook.
var errMoved = errors.New("records were archived while the log was being read: try again")

// newCursor returns a cursor at the log's start, or at that of its archive.
func newCursor(dir, archive string) (c *cursor, others []string, err error) {
	c = &cursor{dir: dir, archive: archive, first: -1}
	if c.start, err = loadStart(dir, maxStart); err != nil {
		return nil, nil, fmt.Errorf("read the log: %w", err)
	}
	firsts, others, err := listSegments(dir)
	if err != nil {
		return nil, nil, fmt.Errorf("read the log: %w", err)
	}
	size := c.start.Size
	if archive != "" {
		if c.firsts, _, err = listNumbered(archive, segmentSuffix+packedSuffix); err != nil {
			return nil, nil, fmt.Errorf("read the archive: %w", err)
		}
		// Later ones are from a run that was interrupted, or is under way.
		c.firsts = slices.DeleteFunc(c.firsts, func(first int64) bool { return first >= size })
	}
	if size > 0 && slices.Contains(firsts, c.start.Segment) && !slices.Contains(firsts, size) {
		c.firsts = append(c.firsts, size) // see openLive
	}
	c.firsts = append(c.firsts, slices.DeleteFunc(firsts, func(first int64) bool { return first < size })...)
	return c, others, nil
}

// maxPinned bounds the descriptors of one reader, at a gigabyte of log.
const maxPinned = 64

// openCursor is newCursor for a long read. It opens the first segments at once, so
// that an archiver cannot take them away.
func openCursor(dir, archive string) (c *cursor, others []string, err error) {
	for range headTries {
		if c, others, err = newCursor(dir, archive); err != nil {
			return nil, nil, err
		}
		c.pinned = map[int64]*os.File{}
		for _, first := range c.firsts {
			if first >= c.start.Size && len(c.pinned) < maxPinned {
				if f, err := openRegular(segmentPath(dir, first), os.O_RDONLY); err == nil { // or advance will say why
					c.pinned[first] = f
				}
			}
		}
		if !c.isOvertaken() {
			return c, others, nil
		}
		c.close()
	}
	return nil, nil, errMoved
}

func (c *cursor) isOvertaken() bool {
	now, err := loadStart(c.dir, maxStart)
	return err == nil && now.Size != c.start.Size
}

// next returns the next line, or io.EOF.
func (c *cursor) next() (line, error) {
	for {
		// What follows a partial line is its own rest, being written now.
		if c.f != nil && !c.partial {
			l, err := c.scanner.next()
			if err == nil {
				c.number++
				c.partial = !l.whole
				if l.whole {
					c.offset += l.size
				}
			}
			if !errors.Is(err, io.EOF) {
				return l, err
			}
		}
		if len(c.firsts) == 0 {
			return line{}, io.EOF
		}
		if err := c.advance(); err != nil {
			return line{}, err
		}
	}
}

func (c *cursor) advance() (err error) {
	if c.entering != nil {
		if err := c.entering(c.firsts[0]); err != nil {
			return err
		}
	}
	c.closeSegment()
	c.first = c.firsts[0]
	c.firsts = c.firsts[1:]
	c.number = 0
	c.offset = 0
	c.partial = false
	if c.archive != "" && c.first < c.start.Size {
		return c.openPacked()
	}
	return c.openLive()
}

func (c *cursor) openPacked() (err error) {
	if c.f, err = openRegular(packedPath(c.archive, c.first), os.O_RDONLY); err != nil {
		return err
	}
	c.name = filepath.Base(c.f.Name())
	text, err := unpack(c.f, c.first)
	if err == nil {
		c.scanner.resetStream(text)
	}
	return err
}

// openLive opens a segment. Until an archiver has copied it out, the one at the start
// is the rest of the segment that was cut.
func (c *cursor) openLive() (err error) {
	c.f = c.pinned[c.first]
	delete(c.pinned, c.first)
	path := segmentPath(c.dir, c.first)
	if c.f == nil {
		c.f, err = openRegular(path, os.O_RDONLY)
	}
	var skip int64
	if errors.Is(err, fs.ErrNotExist) && c.first == c.start.Size {
		skip = c.start.Offset
		if c.f, err = openRegular(segmentPath(c.dir, c.start.Segment), os.O_RDONLY); err != nil {
			skip = 0
			c.f, err = openRegular(path, os.O_RDONLY) // it has just been copied
		}
	}
	if errors.Is(err, fs.ErrNotExist) && c.isOvertaken() {
		return errMoved
	}
	if err != nil {
		return err
	}
	c.name = filepath.Base(path)
	c.text = io.NewSectionReader(c.f, skip, math.MaxInt64-skip)
	c.scanner.reset(c.text, 0)
	return nil
}

// seek has a new cursor begin at offset, after so many lines of the segment named first.
func (c *cursor) seek(first, offset int64, lines int) error {
	i := slices.Index(c.firsts, first)
	if i < 0 {
		return fmt.Errorf("%s is missing", segmentPath(c.dir, first))
	}
	c.firsts = c.firsts[i:]
	if err := c.advance(); err != nil {
		return err
	}
	c.number = lines
	c.offset = offset
	if c.text == nil { // a compressed one can only be read through
		_, err := io.CopyN(io.Discard, c.scanner.r, offset)
		return err
	}
	c.scanner.reset(c.text, offset)
	return nil
}

// appendLine appends to b the exact bytes of l, the whole line last returned.
func (c *cursor) appendLine(b []byte, l *line) ([]byte, error) {
	if !l.long {
		return append(append(b, l.data...), '\n'), nil
	}
	b = append(b, make([]byte, l.size)...)
	_, err := c.text.ReadAt(b[int64(len(b))-l.size:], c.offset-l.size)
	return b, err
}

// refresh lets a cursor at the end go on to what has been written since.
func (c *cursor) refresh() error {
	firsts, _, err := listSegments(c.dir)
	if err != nil {
		return err
	}
	c.firsts = slices.DeleteFunc(firsts, func(first int64) bool { return first <= c.first })
	if c.partial {
		c.partial = false
		c.number--
	}
	if c.text != nil {
		c.scanner.reset(c.text, c.offset)
	}
	return nil
}

func (c *cursor) at(index int64, id string) Location {
	return Location{Index: index, ID: id, File: c.name, Line: c.number}
}

func (c *cursor) closeSegment() {
	if c.f != nil {
		_ = c.f.Close() // nothing was written
	}
	c.f, c.text = nil, nil
}

func (c *cursor) close() {
	c.closeSegment()
	for _, f := range c.pinned {
		_ = f.Close()
	}
}
