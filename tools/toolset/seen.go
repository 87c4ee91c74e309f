package toolset

import (
	"context"
	"hash/maphash"
	"sync"

	"github.com/writlet/writlet/tools"
)

// seen is what each task last read or wrote in each file. It belongs to the
// process, so that it holds however often the tools are made.
var seen = versions{changing: map[fileKey]chan struct{}{}}

// maxSeen bounds the memory of a server that runs for long.
const maxSeen = 1 << 14

var sumSeed = maphash.MakeSeed()

func newSum() *maphash.Hash {
	h := new(maphash.Hash)
	h.SetSeed(sumSeed)
	return h
}

func sumOf(data []byte) uint64 { return maphash.Bytes(sumSeed, data) }

type fileKey struct{ token, path string }

func (s *set) fileKey(ctx context.Context, name filename) fileKey {
	return fileKey{tools.HeldLinks(ctx)[0], s.locate(string(name)).path}
}

// versions keeps at least the newest maxSeen sums, in two generations.
type versions struct {
	mu           sync.Mutex
	newer, older map[fileKey]uint64
	changing     map[fileKey]chan struct{} // each is closed when its change is over
}

func (v *versions) set(key fileKey, sum uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.newer == nil || len(v.newer) >= maxSeen {
		v.newer, v.older = map[fileKey]uint64{}, v.newer
	}
	v.newer[key] = sum
}

func (v *versions) forget(key fileKey) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.newer, key)
	delete(v.older, key)
}

// differs reports whether the file was seen, and with other content.
func (v *versions) differs(key fileKey, data []byte) bool {
	v.mu.Lock()
	sum, ok := v.newer[key]
	if !ok {
		sum, ok = v.older[key]
	}
	v.mu.Unlock()
	return ok && sum != sumOf(data)
}

// lock has a token's changes to one file take turns, so that its parallel edits
// do not take each other for a stranger's.
func (v *versions) lock(ctx context.Context, key fileKey) (unlock func(), err error) {
	for {
		over, mine := v.claim(key)
		if mine {
			return func() {
				v.mu.Lock()
				defer v.mu.Unlock()
				delete(v.changing, key)
				close(over)
			}, nil
		}
		select {
		case <-over:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (v *versions) claim(key fileKey) (over chan struct{}, mine bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if over = v.changing[key]; over != nil {
		return over, false
	}
	v.changing[key] = make(chan struct{})
	return v.changing[key], true
}
