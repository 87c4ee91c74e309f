package provenance

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/gofrs/flock"
	"golang.org/x/mod/sumdb/tlog"
)

// A writer is one process's view of the end of the log. The files are the only
// state that processes share: each takes the lock, reads what the others
// added, and then writes. Its fields change only once a write has succeeded,
// so whatever a failed write left is read back as a crash would be.
type writer struct {
	dir     string
	name    string // Record.Writer
	keys    *keys
	open    func(path string) (file, error)
	rollAt  int64
	lock    *fileLock
	head    *os.File
	present *flock.Flock // locked for as long as this writer lives

	seg     *segment
	entered atomic.Int64 // seg.first, for those without the Log's mutex
	offset  int64        // the end of the last whole line read or written
	commit
	signed string // the latest checkpoint
	tail   tail

	scanner    scanner
	broken     error
	recoveries []Record // those that observers have yet to see
}

// locked runs f with the lock held and everything in the log read.
func (w *writer) locked(f func() error) error {
	if w.broken != nil {
		return w.broken
	}
	if err := w.lock.acquire(); err != nil {
		return err
	}
	err := w.catchUp()
	if err == nil {
		err = f()
	}
	return errors.Join(err, w.lock.Unlock())
}

// catchUp reads to the end of the log, and ends a line that was cut short.
func (w *writer) catchUp() error {
	for {
		if err := w.roll(); err != nil {
			return err
		}
		size, err := w.seg.Seek(0, io.SeekEnd)
		switch {
		case err != nil:
			return err
		case size < w.offset:
			return w.fail("was cut short")
		case size == w.offset:
			return nil
		}
		ending, err := w.readLines()
		if err == nil && ending != "" {
			_, err = w.seg.WriteAt([]byte(ending), size)
		}
		if err != nil {
			return err
		}
	}
}

// readLines returns what the last line needs in order to end, if anything.
func (w *writer) readLines() (ending string, err error) {
	w.scanner.reset(w.seg, w.offset)
	for {
		l, err := w.scanner.next()
		switch {
		case errors.Is(err, io.EOF):
			return "", nil
		case err != nil:
			return "", err
		case !l.whole && !l.long && parseSeal(l.data) != nil:
			return "\n", nil // its signature speaks for it
		case !l.whole:
			return tornMark + "\n", nil
		}
		if err := l.newer(); err != nil {
			return "", err // sealing it would mark it as torn
		}
		w.offset += l.size
		if s := l.seal(); s == nil {
			w.tail.note(l.record(), w.edge.Size)
			w.add(l.hash(), l.size)
			w.tail.reached(w.edge)
		} else if t, err := openCheckpoint(s.Note, w.keys.verifier); err == nil && t == w.edge.Tree() {
			w.sealed(s.Note)
		}
	}
}

// fail stops the writer for good: what it wrote is no longer in the log.
func (w *writer) fail(what string) error {
	w.broken = fmt.Errorf("%s %s while the log was open: verify the log, then open it again", w.seg.path, what)
	return w.broken
}

// roll moves to the next segment if this one has ended.
func (w *writer) roll() error {
	if w.lines() > 0 {
		return nil
	}
	if !w.seg.inPlace() {
		return w.rejoin()
	}
	if w.offset == 0 {
		return nil
	}
	if w.offset < w.rollAt {
		if _, err := os.Lstat(segmentPath(w.dir, w.edge.Size)); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return w.nextSegment()
}

// nextSegment syncs the old one first, so that a power cut cannot leave a gap.
func (w *writer) nextSegment() error {
	if err := w.seg.syncTo(w.offset); err != nil {
		return err
	}
	old := w.seg
	if err := w.enter(w.edge.Size); err != nil {
		return err
	}
	return old.Close()
}

// rejoin finds the log's end again, if the segment is gone because it was archived.
func (w *writer) rejoin() error {
	s, err := loadStart(w.dir, maxStart)
	if _, isIO := errors.AsType[*fs.PathError](err); isIO {
		return err
	}
	if err != nil || s.check(w.keys.verifier) != nil || s.Size <= w.seg.first {
		return w.fail("was replaced or removed")
	}
	old, known := w.seg, w.edge.Size
	if err := old.syncTo(w.offset); err != nil { // a flush may be about to, after it is closed
		return err
	}
	if err := w.resume(); err != nil {
		return err
	}
	if err := old.Close(); err != nil {
		return err
	}
	if w.edge.Size < known {
		return w.fail("was cut short")
	}
	return w.roll()
}

func (w *writer) enter(first int64) error {
	path := segmentPath(w.dir, first)
	f, err := w.open(path)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil {
		return errors.Join(err, f.Close())
	}
	w.seg = &segment{file: f, first: first, path: path, info: info}
	w.entered.Store(first)
	w.offset = 0
	return nil
}

// append writes a record's lines and returns the index of the first.
func (w *writer) append(first []byte, more [][]byte) (index int64, err error) {
	if index, err = w.appendLine(first); err != nil {
		return 0, err
	}
	for _, body := range more {
		if _, err := w.appendLine(body); err != nil {
			return 0, err
		}
	}
	return index, nil
}

func (w *writer) appendLine(body []byte) (index int64, err error) {
	if w.full() || w.tail.torn > 0 {
		if err := w.endCommit(); err != nil {
			return 0, err
		}
		if err := w.roll(); err != nil {
			return 0, err
		}
	}
	index = w.edge.Size
	return index, w.writeLeaf(body)
}

func (w *writer) writeLeaf(body []byte) error {
	line := append(head(formatVersion, w.edge.Size), body...)
	if len(line) > maxRecordSize {
		return fmt.Errorf("a record of %d bytes is over the limit of %d", len(line), maxRecordSize)
	}
	if err := w.writeLine(line); err != nil {
		return err
	}
	w.add(tlog.RecordHash(line), int64(len(line))+1)
	return nil
}

func (w *writer) writeLine(line []byte) error {
	line = append(line, '\n')
	if _, err := w.seg.WriteAt(line, w.offset); err != nil {
		return err
	}
	w.offset += int64(len(line))
	return nil
}

// endCommit signs every line so far, first marking those that nobody is left
// to vouch for. It does not sync.
func (w *writer) endCommit() error {
	if !w.seg.inPlace() {
		return w.fail("was replaced or removed")
	}
	if r := w.recovery(); r != nil {
		if err := w.writeLeaf(r.body()); err != nil {
			return err
		}
		w.tail = tail{}
		w.recoveries = append(w.recoveries, *r)
	}
	if w.lines() == 0 {
		return nil
	}
	signed, err := signCheckpoint(w.edge.Tree(), w.keys.signer)
	if err != nil {
		return err
	}
	if err := w.writeLine(encode(w.seal(signed))); err != nil {
		return err
	}
	w.sealed(signed)
	return nil
}

func (w *writer) sealed(signed string) {
	w.signed = signed
	w.tail = tail{expect: w.tail.expect}
	w.restart()
}
