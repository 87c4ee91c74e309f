package provenance

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/writlet/writlet/provenance/internal/tree"
)

const (
	lockFile = "lock"
	// writersDir holds a locked file for each open Log. The kernel drops the
	// lock of a process that dies, which tells a crash from a slow seal.
	writersDir = "writers"
)

// A tail is what a writer knows of the unsealed lines that it has read.
type tail struct {
	writers map[string]bool
	torn    int
	expect  tlog.Tree // a signed tree that the log should hold and has not shown
}

// note takes in the line at index, where r is nil if it is unreadable.
func (t *tail) note(r *Record, index int64) {
	if r == nil || r.Index != index {
		t.torn++
		return
	}
	if t.writers == nil {
		t.writers = map[string]bool{}
	}
	t.writers[r.Writer] = true
}

func (t *tail) reached(e tree.Edge) {
	if e.Size == t.expect.N && e.Tree() == t.expect {
		t.expect = tlog.Tree{}
	}
}

// recovery returns the record that must precede the next seal, if any must.
func (w *writer) recovery() *Record {
	found := &Recovery{From: w.from, Live: []string{w.name}, Torn: w.tail.torn, Lost: w.tail.expect.N}
	reason := ""
	for _, name := range slices.Sorted(maps.Keys(w.tail.writers)) {
		switch {
		case name == w.name:
		case w.alive(name):
			found.Live = append(found.Live, name)
		default:
			reason = "a writer stopped before sealing its records"
		}
	}
	switch {
	case found.Lost > 0:
		reason = fmt.Sprintf("the log had been signed up to record %d, and those records were since cut or changed",
			found.Lost-1)
	case found.Torn > 0:
		reason = "a write was cut short"
	case reason == "":
		return nil
	}
	r := &Record{Index: w.edge.Size, Kind: KindRecovered, Reason: reason, Recovery: found}
	r.stamp(w.name)
	return r
}

func (w *writer) alive(name string) bool {
	isName := name != "" && strings.Trim(name, "0123456789abcdef") == "" // it becomes a path
	if !isName {
		return false
	}
	present := flock.New(filepath.Join(w.dir, writersDir, name), flock.SetFlag(os.O_RDONLY))
	defer present.Close() //nolint:errcheck // nothing was written
	taken, err := present.TryLock()
	return err == nil && !taken
}

// start joins the log's writers and finds its last checkpoint.
func (w *writer) start() (err error) {
	// Opening a FIFO only for reading would wait for a writer.
	lock := flock.New(filepath.Join(w.dir, lockFile), flock.SetFlag(os.O_RDWR|os.O_CREATE))
	w.lock = &fileLock{Flock: lock, patience: lockPatience}
	if w.head, err = openRegular(filepath.Join(w.dir, headFile), os.O_RDWR|os.O_CREATE); err != nil {
		return err
	}
	if err := w.lock.acquire(); err != nil {
		return err
	}
	if err = w.register(); err == nil {
		err = w.resume()
	}
	return errors.Join(err, w.lock.Unlock())
}

// register runs under the lock, so that it never sweeps away a file that
// another writer has made and not yet locked.
func (w *writer) register() error {
	dir := filepath.Join(w.dir, writersDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !w.alive(entry.Name()) {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // only tidying
		}
	}
	// A size of one byte says that this writer follows an archiver. It needs no room on the disk.
	f, err := os.OpenFile(filepath.Join(dir, w.name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	w.present = flock.New(f.Name(), flock.SetFlag(os.O_RDWR))
	if err := errors.Join(f.Truncate(1), f.Close()); err != nil {
		return err
	}
	return w.present.Lock()
}

// openWriters returns who may still write. It fails if one would go on writing to an archived segment.
func (w *writer) openWriters() (map[string]bool, error) {
	entries, err := os.ReadDir(filepath.Join(w.dir, writersDir))
	open := map[string]bool{}
	for _, entry := range entries {
		if !w.alive(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Size() == 0 {
			return nil, errors.New("an older Writlet has it open: let that process end first")
		}
		open[entry.Name()] = true
	}
	return open, err
}

// resume takes the tree from the last seal that this key signed, and so reads
// only the end of the log.
func (w *writer) resume() error {
	firsts, _, err := listSegments(w.dir)
	if err != nil {
		return err
	}
	foreign := false
	var edge tree.Edge
	var signed string
	first, offset, err := findSeal(w.dir, firsts, func(s *seal) bool {
		found, ok := s.open(w.keys.verifier)
		if ok {
			edge, signed = found, s.Note
		} else if _, err := openCheckpoint(s.Note, w.keys.verifier); err != nil {
			foreign = true
		}
		return ok
	})
	if err != nil {
		return err
	}
	if offset == 0 && (foreign || len(firsts) > 0 && firsts[0] != 0) {
		return fmt.Errorf("no checkpoint in it is signed by the key %s: "+
			"restore the log's keys, or move the log aside to start another", w.keys.signer.Name())
	}
	if err := w.enter(first); err != nil {
		return err
	}
	w.offset = offset
	w.edge = edge
	w.sealed(signed)
	// A head that cannot be read is as none: the next sync replaces it.
	if head, _ := readHead(w.dir, w.keys.verifier); head.N > w.edge.Size {
		w.tail.expect = head
	}
	return nil
}

// findSeal returns the segment that holds the last seal that accept takes, and
// the offset after that seal. Both are 0 if there is none.
func findSeal(dir string, firsts []int64, accept func(*seal) bool) (first, offset int64, err error) {
	for _, first := range slices.Backward(firsts) {
		f, err := openRegular(segmentPath(dir, first), os.O_RDONLY)
		if err != nil {
			return 0, 0, err
		}
		info, err := f.Stat()
		if err == nil {
			offset, err = lastSeal(f, info.Size(), accept)
		}
		if err = errors.Join(err, f.Close()); err != nil || offset > 0 {
			return first, offset, err
		}
	}
	return 0, 0, nil
}

// stop releases whatever start acquired.
func (w *writer) stop() (err error) {
	if w.seg != nil {
		err = w.seg.Close()
	}
	if w.head != nil {
		err = errors.Join(err, w.head.Close())
	}
	if w.present != nil {
		err = errors.Join(err, w.present.Close())
		_ = os.Remove(w.present.Path()) // or the next Open will
	}
	return err
}
