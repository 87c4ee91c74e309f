package lines

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// Small is the size up to which a request takes no room. The limit on calls bounds those.
	Small = 64 << 10
	// patience ends a wait in which no room comes free. Those who have it may be
	// waiting for an approval, which on a stream is behind the one who waits.
	patience = 15 * time.Second
)

// ErrNoRoom refuses a large request.
var ErrNoRoom = errors.New("other large requests are still in progress; send this one again when they have ended")

// A Room bounds the bytes of the large requests in progress to [MaxMessage], since each
// is copied several times on its way. The zero Room is empty.
type Room struct {
	mu      sync.Mutex
	used    int
	freed   chan struct{} // closed when room next comes free; nil if nobody has waited
	isStuck bool          // a wait was given up, and none has come free since
}

// Take waits for room for a request, which keeps it until leave is called.
func (r *Room) Take(ctx context.Context, size int) (leave func(), err error) {
	if size <= Small {
		return func() {}, nil
	}
	size = min(size, MaxMessage)
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.used+size > MaxMessage {
		if err := r.wait(ctx); err != nil {
			return nil, err
		}
	}
	r.used += size
	return func() { r.free(size) }, nil
}

// wait lets go of the lock meanwhile.
func (r *Room) wait(ctx context.Context) error {
	if r.isStuck {
		return ErrNoRoom
	}
	if r.freed == nil {
		r.freed = make(chan struct{})
	}
	freed := r.freed
	r.mu.Unlock()
	select {
	case <-freed:
	case <-ctx.Done():
	case <-time.After(patience):
	}
	r.mu.Lock()
	if ctx.Err() == nil && r.freed == freed {
		r.isStuck = true
	}
	return context.Cause(ctx)
}

func (r *Room) free(size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used -= size
	r.isStuck = false
	if r.freed != nil {
		close(r.freed)
		r.freed = nil
	}
}
