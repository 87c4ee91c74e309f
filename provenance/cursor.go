package provenance

import (
	"errors"
	"fmt"
	"io"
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
	if l.File != headFile {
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
	dir    string
	firsts []int64 // the segments still to come
	// entering, if set, is called before each segment.
	entering func(first int64) error

	f       *os.File
	first   int64
	name    string
	number  int   // of the line last returned
	offset  int64 // the end of the last whole line
	partial bool  // the line last returned had no end yet
	scanner scanner
}

func newCursor(dir string) (c *cursor, others []string, err error) {
	firsts, others, err := listSegments(dir)
	if err != nil {
		return nil, nil, fmt.Errorf("read the log: %w", err)
	}
	return &cursor{dir: dir, firsts: firsts, first: -1}, others, nil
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
	c.close()
	c.first = c.firsts[0]
	c.firsts = c.firsts[1:]
	path := segmentPath(c.dir, c.first)
	if c.f, err = openRegular(path, os.O_RDONLY); err != nil {
		return err
	}
	c.name = filepath.Base(path)
	c.number = 0
	c.offset = 0
	c.partial = false
	c.scanner.reset(c.f, 0)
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
	c.scanner.reset(c.f, offset)
	return nil
}

// appendLine appends to b the exact bytes of l, the whole line last returned.
func (c *cursor) appendLine(b []byte, l *line) ([]byte, error) {
	if !l.long {
		return append(append(b, l.data...), '\n'), nil
	}
	b = append(b, make([]byte, l.size)...)
	_, err := c.f.ReadAt(b[int64(len(b))-l.size:], c.offset-l.size)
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
	if c.f != nil {
		c.scanner.reset(c.f, c.offset)
	}
	return nil
}

func (c *cursor) at(index int64, id string) Location {
	return Location{Index: index, ID: id, File: c.name, Line: c.number}
}

func (c *cursor) close() {
	if c.f != nil {
		_ = c.f.Close() // nothing was written
	}
}
