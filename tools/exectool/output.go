package exectool

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"slices"
	"sync"
	"unicode/utf8"
)

// explainBytes of each end of each stream are kept, to explain a failure.
const explainBytes = 16 << 10

// output sees all that a command writes, and keeps little of it.
type output struct {
	limit   int64
	onLimit func()

	mu             sync.Mutex
	total, size    int64 // of both streams, and of standard output
	digest         hash.Hash
	stdout, stderr excerpt
}

// observe returns how much of data is within the limit.
func (o *output) observe(stream int, data []byte) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	if room := o.limit - o.total; o.limit > 0 && int64(len(data)) > room {
		data = data[:room]
		o.onLimit()
	}
	o.total += int64(len(data))
	if stream == 2 {
		o.stderr.add(data, explainBytes)
		return len(data)
	}
	if o.digest == nil {
		o.digest = sha256.New()
	}
	o.digest.Write(data)
	o.size += int64(len(data))
	o.stdout.add(data, explainBytes)
	return len(data)
}

// summary describes standard output for the log.
func (o *output) summary() (size int64, digest string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.digest == nil {
		return 0, ""
	}
	return o.size, fmt.Sprintf("sha256:%x", o.digest.Sum(nil))
}

func (o *output) errorText() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stderr.text()
}

// text returns what is kept of both streams. Many programs report errors on the first.
func (o *output) text() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.stderr.text()) + "\n" + string(o.stdout.text())
}

// An excerpt is the head and the tail of a stream.
type excerpt struct {
	head, tail []byte
	skipped    int64
}

// add keeps at most keep bytes of each end.
func (e *excerpt) add(data []byte, keep int) {
	n := min(len(data), keep-len(e.head))
	e.head, e.tail = append(e.head, data[:n]...), append(e.tail, data[n:]...)
	if extra := len(e.tail) - keep; extra > 0 {
		e.tail, e.skipped = e.tail[extra:], e.skipped+int64(extra)
	}
}

// text cuts between characters, and says how much it leaves out.
func (e *excerpt) text() []byte {
	if e.skipped == 0 {
		return slices.Concat(e.head, e.tail)
	}
	head, tail := e.head[:len(e.head)-unfinished(e.head)], e.tail
	for range utf8.UTFMax - 1 {
		if len(tail) > 0 && !utf8.RuneStart(tail[0]) {
			tail = tail[1:]
		}
	}
	skipped := e.skipped + int64(len(e.head)-len(head)+len(e.tail)-len(tail))
	return slices.Concat(head, fmt.Appendf(nil, "\n[%d bytes left out]\n", skipped), tail)
}

// unfinished returns the length of the part of a character that ends data.
func unfinished(data []byte) int {
	for n := 1; n < utf8.UTFMax && n <= len(data); n++ {
		if end := data[len(data)-n:]; utf8.RuneStart(end[0]) {
			if utf8.FullRune(end) {
				break
			}
			return n
		}
	}
	return 0
}
