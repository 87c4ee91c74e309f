package supervisor

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// These bound what one command adds to the log, and to the host's memory. Each kind of
// event has a bound of its own, so that none crowds out another.
const (
	maxReads    = 256
	maxTraced   = 50_000
	maxChanges  = 100_000
	maxRefusals = 1_000
	maxMissed   = 5_000
)

// A record takes a command's events, each once.
type record struct {
	mu       sync.Mutex
	fd       int // -1 once the command has ended
	seen     map[event]bool
	buffer   []byte
	reads    int // how many more there is room for, as are the rest
	changes  int
	found    int // files that were there before a change
	refusals int
	misses   int
	watches  int
}

func newRecord(fd int, trace bool) *record {
	r := &record{fd: fd, seen: map[event]bool{}, found: maxChanges, watches: maxChanges}
	r.reads, r.changes, r.refusals, r.misses = maxReads, maxChanges, maxRefusals, maxMissed
	if trace {
		r.reads = maxTraced
	}
	return r
}

func (r *record) add(e event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := e
	key.effect.Facts = 0
	if r.seen[key] {
		return
	}
	room := r.roomFor(e)
	*room--
	switch {
	case *room >= 0:
		r.seen[key] = true
		r.write(e)
	case *room == -1 && e.outcome == allowed:
		r.write(event{outcome: overflowed, effect: capability.Effect{Kind: e.effect.Kind}})
	case *room == -1 && e.outcome == refused:
		r.write(event{outcome: refusedMore, effect: capability.Effect{Kind: e.effect.Kind}})
	}
}

func (r *record) roomFor(e event) *int {
	switch {
	case e.outcome == refused:
		return &r.refusals
	case e.outcome == missed:
		return &r.misses
	case e.outcome == existed:
		return &r.found
	case e.outcome == watched:
		return &r.watches
	case isChange(e.effect.Kind):
		return &r.changes
	}
	return &r.reads
}

// restore says that path is as it was before the command. It may yet change again.
func (r *record) restore(path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.changes < 0 {
		return
	}
	for _, kind := range []capability.Kind{capability.EffectWrite, capability.EffectDelete} {
		delete(r.seen, event{effect: capability.Effect{Kind: kind, Target: path}})
		delete(r.seen, event{effect: capability.Effect{Kind: kind, Target: path, Dir: true}})
	}
	r.write(event{outcome: unchanged, effect: capability.Effect{Kind: capability.EffectWrite, Target: path}})
}

func (r *record) write(e event) {
	if r.fd >= 0 {
		r.buffer = e.appendTo(r.buffer[:0])
		_, _ = unix.Write(r.fd, r.buffer) // it is in memory, and bounded
	}
}

func (r *record) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	kernel.CloseFDs(r.fd)
	r.fd = -1
}
