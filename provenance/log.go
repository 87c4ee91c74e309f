package provenance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/writlet/writlet/internal/redact"
)

// sealDelay is how long an appended record waits for others to share its seal. It leaves most
// of the promised second for the sync.
const sealDelay = 250 * time.Millisecond

// ErrClosed is returned for a write to a closed Log.
var ErrClosed = errors.New("the log is closed")

// Config holds what [Open] needs besides the folder.
type Config struct {
	// KeyDir holds this log's keys, which are made on first use. It is
	// required, must lie outside the log's folder, and serves one log only.
	KeyDir string
}

// A Log appends to the log in one folder. It is safe for concurrent use, and
// any number of Logs, in any processes of one machine, may share the folder.
//
// On a full disk writes fail, and resume when there is room. After a failed sync,
// the next one first rewrites the unsynced bytes, which the kernel may have given
// up on. If the segment is removed, replaced or cut, writes fail from the next seal
// at the latest until the log is reopened. Another live writer's records are sealed
// as usual: a lock in writers/ shows who is alive. No record of a later version is sealed.
//
// It does not protect against:
//   - the holder of the signing key, who can rewrite everything;
//   - cutting the log back to an earlier checkpoint;
//   - whoever can write to the folder while a Log is open, who can add records
//     in that Log's name;
//   - a caller that records something untrue.
//
// The first two show against a checkpoint kept elsewhere.
type Log struct {
	syncing sync.Mutex // held for a whole flush; taken before mu

	mu     sync.Mutex
	w      *writer
	next   *batch      // the callers waiting for a flush that has not begun
	timer  *time.Timer // set while records wait to be sealed
	delay  time.Duration
	closed bool

	links     linkSet
	observers observers

	durable watermark
	final   atomic.Pointer[int64] // the size of the tree, once the log is closed
}

// A batch is a group of callers that share one sync.
type batch struct {
	done chan struct{}
	err  error
}

// Open opens the log in dir for writing, creating it if need be. It reads only
// the log's end, and marks and seals what a crash left there.
func Open(dir string, cfg Config) (*Log, error) {
	return open(dir, cfg, &writer{open: openFile, rollAt: segmentSize})
}

func open(dir string, cfg Config, w *writer) (_ *Log, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("open the log in %s: %w", dir, errors.Join(err, w.stop()))
		}
	}()
	var keyDir string
	if w.dir, keyDir, err = prepareDirs(dir, cfg.KeyDir); err != nil {
		return nil, err
	}
	if w.keys, err = loadKeys(keyDir); err != nil {
		return nil, err
	}
	redact.RememberEnvironment()
	w.name = randomName()
	if err := w.start(); err != nil {
		return nil, err
	}
	crashed := false
	err = w.locked(func() error {
		crashed = w.recovery() != nil
		return nil
	})
	if err != nil {
		return nil, err
	}
	l := &Log{w: w, delay: sealDelay}
	l.links.written.Limit = linksKept
	l.durable.raised = make(chan struct{}, 1)
	if crashed {
		if err := l.flush(); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// prepareDirs creates both folders and returns their real paths.
func prepareDirs(dir, keyDir string) (_, _ string, err error) {
	if dir == "" || keyDir == "" {
		return "", "", errors.New("it needs a folder, and another in Config.KeyDir for its keys")
	}
	if dir, err = realDir(dir); err != nil {
		return "", "", err
	}
	if keyDir, err = realDir(keyDir); err != nil {
		return "", "", err
	}
	if isWithin(keyDir, dir) {
		return "", "", fmt.Errorf("its keys in %s would be shared with it: choose a key folder outside the log", keyDir)
	}
	return dir, keyDir, nil
}

// realDir creates a folder and returns its real path.
func realDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := makeDir(dir); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func isWithin(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

// withWriter runs f with every lock held and everything in the log read.
func (l *Log) withWriter(f func(*writer) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return ErrClosed
	}
	return l.w.locked(func() error { return f(l.w) })
}

// PublicKey returns the key that [Verify] and [CheckProof] need.
func (l *Log) PublicKey() string { return l.w.keys.public }

// Append writes r and returns its id. The record has reached the operating
// system, so it outlives the process, and is sealed and synced within a second.
func (l *Log) Append(r Record) (id string, err error) {
	if err := l.prepare(&r); err != nil {
		return "", err
	}
	return l.write(&r, false)
}

// Commit writes r and returns its id once it is sealed and synced. Concurrent
// callers share one sync.
//
// After an error the caller must not act, though r may be in the log. Later
// calls succeed once the cause, such as a full disk, is gone.
func (l *Log) Commit(r Record) (id string, err error) {
	if err := l.prepare(&r); err != nil {
		return "", err
	}
	return l.write(&r, true)
}

// prepare checks a caller's record and takes out what must not be written.
func (l *Log) prepare(r *Record) error {
	switch {
	case r.Kind != KindCall && r.Kind != KindIntent && r.Kind != KindResult && r.Kind != KindNote:
		return fmt.Errorf("cannot log a record of kind %.40q: use call, intent, result or note", r.Kind)
	case r.Decision != "" && r.Decision != Allowed && r.Decision != Denied:
		return fmt.Errorf("cannot log the decision %.40q: use allowed or denied", r.Decision)
	case r.ID != "" && (len(r.ID) != 36 || uuid.Validate(r.ID) != nil):
		return fmt.Errorf("cannot log a record with the id %.40q: leave it empty or use NewID", r.ID)
	}
	// These are the log's to fill, and a caller must not forge them.
	r.Withheld, r.WithheldArgs, r.WithheldProof = nil, nil, nil
	r.Link, r.Recovery, r.More, r.State = nil, nil, 0, ""
	r.withhold(l.w.keys.hmac)
	r.withholdCredentials()
	r.clip()
	return nil
}

func (l *Log) write(r *Record, durable bool) (id string, err error) {
	r.stamp(l.w.name)
	first, more := r.lines()

	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		return "", ErrClosed
	}
	err = l.w.locked(func() (err error) {
		r.Index, err = l.w.append(first, more)
		return err
	})
	var b *batch
	var leads bool
	if durable && err == nil {
		b, leads = l.join()
	} else {
		l.schedule()
	}
	recoveries := l.w.recoveries
	l.w.recoveries = nil
	l.mu.Unlock()

	if leads {
		_ = l.flush() // b gets the error
	}
	if b != nil {
		<-b.done
		err = b.err
	}
	l.observers.notify(recoveries...)
	if err != nil {
		return "", fmt.Errorf("write to the log: %w", err)
	}
	l.observers.notify(*r)
	return r.ID, nil
}

// join adds the caller to the next batch. The first to join must flush it.
func (l *Log) join() (b *batch, leads bool) {
	leads = l.next == nil
	if leads {
		l.next = &batch{done: make(chan struct{})}
	}
	return l.next, leads
}

// schedule arranges a flush. One that fails arranges another.
func (l *Log) schedule() {
	if l.timer == nil && !l.closed && l.w.broken == nil {
		l.timer = time.AfterFunc(l.delay, func() {
			if l.flush() != nil {
				l.mu.Lock()
				defer l.mu.Unlock()
				l.schedule()
			}
		})
	}
}

// flush seals and syncs all that has been written, and answers the waiting
// batch. Writing goes on during the sync, and gathers the batch after.
func (l *Log) flush() error {
	l.syncing.Lock()
	defer l.syncing.Unlock()

	l.mu.Lock()
	b := l.next
	if l.timer != nil {
		l.timer.Stop()
	}
	l.next = nil
	l.timer = nil
	err := l.w.locked(l.w.endCommit)
	seg, size, signed := l.w.seg, l.w.offset, l.w.signed
	lines := l.w.edge.Size
	l.mu.Unlock()

	if err == nil {
		err = seg.syncTo(size)
	}
	if err == nil && signed != "" {
		_, _ = l.w.head.WriteAt(padHead(signed), 0) // the commit stands without it
		l.durable.raise(lines)
	}
	if b != nil {
		b.err = err
		close(b.done)
	}
	return err
}

// Close seals and syncs the log and releases its files. Closing twice is harmless.
func (l *Log) Close() error {
	l.mu.Lock()
	again := l.closed
	l.closed = true
	l.mu.Unlock()
	if again {
		return nil
	}
	err := l.flush()

	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.w.broken = os.ErrClosed
	l.final.Store(new(l.w.edge.Size))
	if err = errors.Join(err, l.w.stop()); err != nil {
		return fmt.Errorf("close the log: %w", err)
	}
	return nil
}
