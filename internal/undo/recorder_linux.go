package undo

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
)

const (
	journalFile = "journal"

	// A call's changes fall into stretches, within which a file is kept once. A new one starts
	// after a pause, so that an undo by time is exact for a command that works in bursts.
	pause      = 2 * time.Second
	maxStretch = time.Minute

	// heartbeat is how often a journal's time is renewed. If the call is never sealed, that time
	// tells its own writes from later ones.
	heartbeat = time.Second
)

// step is called after each thing that is done on disk. Tests kill the process there.
var step = func() {}

// A Name is where a change is made.
type Name struct {
	// Path is absolute and clean, as the host spells it, with no symlink before its last name.
	Path string
	// Entry is the same place, and stays the caller's. If it is zero, Path is opened.
	Entry disk.Entry
}

// A Recorder keeps the old state of what one call changes. Several goroutines may use it, and
// their changes are then made one at a time. A nil Recorder makes changes and keeps nothing.
//
// It does not see writes. So it copies a file when that is opened for writing, and takes every
// write to it for the call's until, a second or two after it is closed, it notes its state.
type Recorder struct {
	store int
	call  Call
	roots map[string]int
	now   func() time.Time

	mu      sync.Mutex
	closed  bool
	folder  int // the call's, or -1 before the first change
	journal int
	length  int64  // of the journal
	pending []byte // records that go out with the next write
	timer   *time.Timer

	last, stretch int64             // the times of the last change, and of its stretch's first
	made          map[identity]bool // in this stretch
	copies        map[identity]copied
	unsettled     map[string]identity // files that may be open for writing, by their paths
	objects       int64               // how many have been numbered
	room          int64               // for further copies, in bytes
}

// NewRecorder returns a Recorder for a call, given a descriptor of the store's folder.
//
// A hard link cannot cross a mount. A caller that sees the files through other mounts than the
// host's gives roots: for the path of each folder that may be changed, a descriptor that was
// opened where store was. Under Landlock, linking takes the right to refer on both sides.
// Without a link, what is removed is copied. All the descriptors stay the caller's, may be
// O_PATH, and must stay open until Close.
func NewRecorder(store int, call Call, roots map[string]int) *Recorder {
	return &Recorder{
		store: store, call: call, roots: roots, now: time.Now, folder: -1, journal: -1,
		made: map[identity]bool{}, copies: map[identity]copied{}, unsettled: map[string]identity{},
		room: maxCopies,
	}
}

// Record keeps what the changes would lose, and then calls do, which must make all of them, in
// order, or fail and make none. It returns do's error. Other changes wait meanwhile, so do must
// not block: opening a FIFO or a device is no change, and is not for Record.
//
// A file that is too large to keep, or unreadable, is changed all the same, and [Store.End] names
// it. But if the journal cannot be written, do is not called, and the error wraps the errno.
// Nor is it called, and the error is a bare errno, if a name cannot be looked up, is taken where
// one is to be made (EEXIST), or is absent where one is needed (ENOENT).
func (r *Recorder) Record(do func() error, changes ...Change) error {
	if r == nil {
		return do()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.start(); err != nil {
		return fmt.Errorf("keeping what undo needs: %w", err)
	}
	r.tick()
	firstObject := r.objects + 1
	changes = slices.Clone(changes)
	records, err := r.prepare(changes)
	if err == nil {
		err = r.write(records)
	}
	if err != nil {
		r.abandon(records, firstObject)
		return err
	}
	err = do()
	step()
	if err != nil {
		r.add(record{kind: kindFailed})
		_ = r.flush() // it stays pending, and no change is made before it is written
		r.abandon(records, firstObject)
		return err
	}
	// The outcome waits for the next write. If there is none, the disk shows it.
	r.watch(records)
	for _, c := range changes {
		if c.Op == Create || c.Op == Replace {
			r.noteMade(c.At)
		}
	}
	r.add(record{kind: kindDone})
	return nil
}

// Close ends the recording. Nothing is lost if the process ends without it.
func (r *Recorder) Close() error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	wasOpen := !r.closed && r.journal >= 0
	r.closed = true
	if !wasOpen {
		return nil
	}
	r.timer.Stop()
	r.add(record{kind: kindClosed, time: max(r.now().UnixNano(), r.last)})
	err := r.flush()
	// A child that is being started may share the descriptor, and so the lock, for a moment.
	return errors.Join(err, unix.Flock(r.journal, unix.LOCK_UN), unix.Close(r.journal), unix.Close(r.folder))
}

// start makes the call's folder and journal, unless it has.
func (r *Recorder) start() error {
	switch {
	case r.closed:
		return fs.ErrClosed
	case r.journal >= 0:
		return nil
	case !isID(r.call.ID):
		return fmt.Errorf("%w: %q cannot be a call's id", unix.EINVAL, r.call.ID)
	}
	header, err := json.Marshal(r.call)
	if err != nil {
		return err
	}
	if err := unix.Mkdirat(r.store, r.call.ID, 0o700); err != nil {
		return err
	}
	step()
	folder, journal, err := createJournal(r.store, r.call.ID)
	if err != nil {
		_ = unix.Unlinkat(r.store, r.call.ID, unix.AT_REMOVEDIR) // so that the next change can try again
		return err
	}
	step()
	r.folder, r.journal = folder, journal
	r.pending = []byte(firstLine)
	r.add(record{kind: kindCall, time: r.now().UnixNano(), path: r.call.Workspace, other: string(header)})
	r.timer = time.AfterFunc(heartbeat, r.beat)
	return nil
}

func createJournal(store int, id string) (folder, journal int, err error) {
	// The caller's umask may be a command's.
	if err := unix.Fchmodat(store, id, 0o700, 0); err != nil {
		return -1, -1, err
	}
	folder, err = disk.OpenAt(store, id, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return -1, -1, err
	}
	journal, err = disk.OpenAt(folder, journalFile, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY, 0o600)
	if err != nil {
		return -1, -1, errors.Join(err, unix.Close(folder))
	}
	if err := errors.Join(unix.Fchmod(journal, 0o600), unix.Flock(journal, unix.LOCK_EX)); err != nil {
		return -1, -1, errors.Join(err, unix.Close(journal), unix.Unlinkat(folder, journalFile, 0), unix.Close(folder))
	}
	return folder, journal, nil
}

// beat shows that the call is still running.
func (r *Recorder) beat() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	r.settle()
	// If these fail, an undo of the unsealed call errs towards refusing.
	_ = r.flush()
	_ = unix.UtimesNanoAt(r.folder, journalFile, nil, 0)
	r.timer.Reset(heartbeat)
}

// tick takes the time of a change, and starts a stretch if one is due.
func (r *Recorder) tick() {
	now := max(r.now().UnixNano(), r.last+1) // the clock may be set back
	if now-r.last >= int64(pause) || now-r.stretch >= int64(maxStretch) {
		r.stretch = now
		clear(r.made)
		r.add(record{kind: kindStretch, time: now})
	}
	r.last = now
}

func (r *Recorder) noteMade(at Name) {
	var made state
	// If it cannot be seen, it is only kept needlessly later.
	_ = at.use(func(e disk.Entry) (err error) {
		made, err = stat(e)
		return err
	})
	if made.exists() {
		r.made[made.id] = true
	}
	if made.isFile() {
		r.unsettled[at.Path] = made.id
	}
	r.add(record{kind: kindMade, state: state{id: made.id, mode: made.mode}})
}

func (r *Recorder) add(rec record) { r.pending = rec.appendTo(r.pending) }

// write puts a change's records in the journal, or none of them.
func (r *Recorder) write(records []record) error {
	before := len(r.pending)
	for _, rec := range records {
		rec.time = r.last
		r.add(rec)
	}
	if err := r.flush(); err != nil {
		r.pending = r.pending[:before]
		return fmt.Errorf("keeping what undo needs: %w", err)
	}
	return nil
}

func (r *Recorder) flush() error {
	for done := 0; done < len(r.pending); {
		n, err := unix.Pwrite(r.journal, r.pending[done:], r.length+int64(done))
		if err != nil {
			return errors.Join(err, unix.Ftruncate(r.journal, r.length))
		}
		done += n
	}
	r.length += int64(len(r.pending))
	r.pending = r.pending[:0]
	step()
	return nil
}

// use calls f with the entry of n.
func (n Name) use(f func(disk.Entry) error) error {
	if n.Entry.Name != "" {
		return f(n.Entry)
	}
	var pinned disk.Pinned
	_, err := pinned.Lstat(n.Path)
	entry := pinned.Take()
	if entry.Dir < 0 {
		return err
	}
	defer entry.Close()
	return f(entry)
}

// look describes what is at n.
func (n Name) look() (s state, err error) {
	err = n.use(func(e disk.Entry) (err error) {
		s, err = stat(e)
		s.sum = indexSum(e, s)
		return err
	})
	if isAbsent(err) {
		return state{}, nil
	}
	return s, err
}
