package provenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

const (
	// shipLockFile is held for the whole of a batch, which keeps batches in order.
	// Writers never take it, so a slow sink delays no call.
	shipLockFile = "shipped.lock"

	// shipPause lets commits gather, so that a busy log is not sent one at a time.
	shipPause = 100 * time.Millisecond
	// Retries wait twice as long each time, up to maxRetry; or up to maxLastRetry
	// once a caller is waiting for them.
	firstRetry   = 50 * time.Millisecond
	maxRetry     = time.Minute
	maxLastRetry = time.Second
	// storeTimeout keeps a sink that hangs from holding up every process for good.
	storeTimeout = time.Minute
)

var errShipping = errors.New("another process is delivering a batch")

// A watermark is the size of the tree that a Log knows to be sealed and synced.
// Nothing past it may leave the machine, since a power cut could take it back.
type watermark struct {
	size    atomic.Int64
	raised  chan struct{} // has room for one signal
	watched atomic.Bool
}

func (w *watermark) raise(size int64) {
	w.size.Store(size)
	select {
	case w.raised <- struct{}{}:
	default:
	}
}

// Ship delivers the log to sink in the background, in order and at least once,
// from where delivery last stopped. A sink that fails is tried again with backoff,
// and no write waits for it. If report is not nil, it is told of each failure.
//
// Call stop after [Log.Close]. It delivers what is left, and returns an error if
// ctx ends first. The next Ship on the folder goes on from there.
//
// A folder has one destination: its processes take turns, and each batch goes to
// the sink of one of them. Nothing polls, so the records of a process that has died,
// or has no sink, wait until one that has a sink starts, seals or stops. Delivery
// does not go past damage that [Verify] would report.
func (l *Log) Ship(sink Sink, report func(error)) (stop func(context.Context) error, err error) {
	if sink == nil {
		return nil, errors.New("ship the log: there is no sink")
	}
	if l.durable.watched.Swap(true) {
		return nil, errors.New("ship the log: it already has a sink")
	}
	s := &shipper{log: l, sink: sink, report: report, stopping: make(chan struct{})}
	if err := s.check(); err != nil {
		l.durable.watched.Store(false)
		return nil, fmt.Errorf("ship the log: %w", err)
	}
	running, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	var result error
	go func() {
		defer close(done)
		defer l.durable.watched.Store(false)
		result = s.run(running)
	}()
	drain := sync.OnceFunc(func() { close(s.stopping) })
	return func(ctx context.Context) error {
		defer cancel()
		drain()
		select {
		case <-done:
			return result
		case <-ctx.Done(): // not waiting further, for a sink may ignore its context
			return s.undelivered(context.Cause(ctx))
		}
	}, nil
}

type shipper struct {
	log      *Log
	sink     Sink
	report   func(error)
	stopping chan struct{}

	delivered atomic.Int64          // the size of a tree that the sink is known to have
	failure   atomic.Pointer[error] // of the last attempt, if it failed
}

// check finds at once what would otherwise fail every attempt, and sets the watermark.
func (s *shipper) check() error {
	if s.log.final.Load() != nil {
		return ErrClosed
	}
	if err := s.log.flush(); err != nil {
		return err
	}
	// The file tells an archiver that there is a sink, even before its first batch.
	err := s.log.withWriter(func(w *writer) error {
		f, err := openRegular(filepath.Join(w.dir, bookmarkFile), os.O_RDWR|os.O_CREATE)
		if err != nil {
			return err
		}
		return f.Close()
	})
	if err != nil {
		return err
	}
	for range headTries { // without the lock, a read may meet a write half way
		if _, err = s.locate(); err == nil {
			break
		}
	}
	return err
}

func (s *shipper) run(ctx context.Context) error {
	for s.catchUp(ctx, s.stopping, maxRetry) {
		if !s.await() {
			break
		}
	}
	var unsealed error
	if final := s.log.final.Load(); final == nil {
		unsealed = s.log.flush()
	} else if *final > s.log.durable.size.Load() {
		unsealed = errors.New("closing the log failed to seal and sync them")
	}
	if !s.catchUp(ctx, ctx.Done(), maxLastRetry) {
		return s.undelivered(ctx.Err())
	}
	if unsealed != nil {
		return s.undelivered(unsealed)
	}
	return nil
}

// await reports whether there is more to deliver, or false once it is time to stop.
func (s *shipper) await() bool {
	if !sleep(shipPause, s.stopping) {
		return false
	}
	select {
	case <-s.log.durable.raised:
		return true
	case <-s.stopping:
		return false
	}
}

// catchUp delivers all that is durable now. It reports false if it had to give up.
func (s *shipper) catchUp(ctx context.Context, giveUp <-chan struct{}, maxDelay time.Duration) bool {
	delay := firstRetry
	for goal := s.log.durable.size.Load(); s.delivered.Load() < goal; {
		if ctx.Err() != nil {
			return false
		}
		err := s.deliver(ctx, goal)
		if err == nil {
			s.failure.Store(nil)
			delay = firstRetry
			continue
		}
		s.failure.Store(&err)
		if s.report != nil && ctx.Err() == nil && !errors.Is(err, errShipping) {
			s.report(fmt.Errorf("ship the log: %w", err))
		}
		// At random, so that replicas do not all return to a sink at once.
		if !sleep(delay/2+rand.N(delay/2), giveUp) {
			return false
		}
		delay = min(2*delay, maxDelay)
	}
	return true
}

// deliver hands the sink the next batch, unless the sink has reached goal.
func (s *shipper) deliver(ctx context.Context, goal int64) error {
	dir := s.log.w.dir
	lock := flock.New(filepath.Join(dir, shipLockFile), flock.SetFlag(os.O_RDWR|os.O_CREATE))
	defer lock.Close() //nolint:errcheck // nothing was written
	isOurs, err := lock.TryLock()
	if err != nil {
		return err
	}
	// Even without the lock: a busy process may never let go, and yet deliver for us.
	at, err := s.locate()
	switch {
	case err == nil && at.Size >= goal:
		return nil
	case !isOurs:
		return errShipping
	case err != nil:
		return err
	}
	batch, after, err := readBatch(dir, s.log.w.keys, at, cmp.Or(at.Offered, goal))
	if err != nil {
		return err
	}
	at.Offered = batch.Next
	if err := at.save(dir); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := s.sink.Store(ctx, batch); err != nil {
		return fmt.Errorf("the sink did not take records %d to %d: %w", batch.First, after.Size-1, err)
	}
	s.delivered.Store(after.Size)
	return after.save(dir)
}

// locate returns the folder's bookmark, if the log bears it out, and notes how far it is.
func (s *shipper) locate() (bookmark, error) {
	at, err := loadBookmark(s.log.w.dir)
	if err != nil {
		return at, err
	}
	v, err := resumeVerifier(s.log.w.dir, s.log.w.keys.verifier, at)
	if err != nil {
		return at, err
	}
	v.close()
	s.delivered.Store(at.Size)
	return at, nil
}

// undelivered returns nil if the sink has every record after all.
func (s *shipper) undelivered(cause error) error {
	first := s.delivered.Load()
	if final := s.log.final.Load(); final != nil && first >= *final {
		return nil
	}
	if failure := s.failure.Load(); failure != nil {
		cause = fmt.Errorf("%w; %w", cause, *failure)
	}
	return fmt.Errorf("the log's records from %d on may not have reached its sink: %w", first, cause)
}

// sleep reports false if it was interrupted.
func sleep(d time.Duration, interrupt <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-interrupt:
		return false
	}
}
