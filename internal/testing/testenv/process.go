package testenv

import (
	"strings"
	"sync"
	"testing"
	"time"
)

// An Output collects what a process writes, and can be read meanwhile.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

// Write adds to it.
func (o *Output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

// String returns all so far.
func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Await returns once text has been written.
func (o *Output) Await(t testing.TB, text string) {
	t.Helper()
	for start := time.Now(); !strings.Contains(o.String(), text); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("%q never came in %.2000q", text, o)
		}
	}
}
