package provenance

import (
	"fmt"
	"time"

	"github.com/gofrs/flock"
)

const (
	// lockPatience is far longer than a running process holds the lock.
	lockPatience = 5 * time.Second
	// lockRetry is all that later callers wait, so that a queue of them is told at once.
	lockRetry = 20 * time.Millisecond
)

// A fileLock is the writers' lock. Waiting for it ends, though its holder be suspended.
type fileLock struct {
	*flock.Flock
	patience time.Duration
	// abandoned, if not nil, is closed once a wait that was given up has ended.
	abandoned chan struct{}
}

// acquire waits in the kernel, which wakes it at once, where polling would starve it.
func (l *fileLock) acquire() error {
	if l.abandoned != nil {
		select {
		case <-l.abandoned:
			l.abandoned = nil
		case <-time.After(lockRetry):
			return l.held()
		}
	}
	if isOurs, err := l.TryLock(); isOurs || err != nil {
		return err
	}
	got, gaveUp, ended := make(chan error), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		select {
		case got <- l.Lock():
		case <-gaveUp:
			_ = l.Unlock() // nothing was done under it
		}
	}()
	select {
	case err := <-got:
		return err
	case <-time.After(l.patience):
		close(gaveUp)
		l.abandoned = ended
		return l.held()
	}
}

func (l *fileLock) held() error {
	return fmt.Errorf("another process has held %s for over %v: if it is suspended, resume or end it",
		l.Path(), l.patience)
}
