package sandbox

import (
	"maps"
	"sync"
	"time"
)

// suspects are the read-only paths that commands of any space made, and that
// have just gone. A space that was idle meanwhile took such a path for the
// host's own, and must not take its return for a save.
var suspects = suspectList{gone: map[string]time.Time{}}

type suspectList struct {
	mu    sync.Mutex
	gone  map[string]time.Time
	swept time.Time
}

// suspectTime is well past saveGrace, since each space keeps its own time.
const suspectTime = 10 * saveGrace

func (s *suspectList) add(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.swept) > suspectTime {
		maps.DeleteFunc(s.gone, func(_ string, at time.Time) bool { return time.Since(at) > suspectTime })
		s.swept = time.Now()
	}
	s.gone[name] = time.Now()
}

func (s *suspectList) has(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.gone[name]) < suspectTime
}
