package main

import (
	"fmt"
	"io"
	"iter"
	"os"
	"sync"
	"time"

	"github.com/writlet/writlet/provenance"
)

// progressEvery is also how long work goes on before any progress is shown.
const progressEvery = 400 * time.Millisecond

// A logProgress keeps one line up to date on a terminal, and is otherwise silent.
type logProgress struct {
	terminal io.Writer // nil if there is none
	doing    string
	start    time.Time
	timer    *time.Timer

	mu     sync.Mutex
	detail string
	shown  bool
}

func startProgress(doing string) *logProgress {
	if !isSmartTerminal(os.Stderr) {
		return new(logProgress)
	}
	return progressOn(os.Stderr, doing)
}

func progressOn(terminal io.Writer, doing string) *logProgress {
	p := &logProgress{terminal: terminal, doing: doing, start: time.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(progressEvery, p.draw)
	return p
}

func (p *logProgress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal != nil {
		fmt.Fprintf(p.terminal, "\r\x1b[K%s: %s%s", p.doing, p.detail, time.Since(p.start).Round(time.Second))
		p.shown = true
		p.timer.Reset(progressEvery)
	}
}

func (p *logProgress) set(detail string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.detail = detail + ", "
}

func (p *logProgress) bytes(done, total int64) { p.set(fmt.Sprint(100*done/max(total, 1), "%")) }

// counting shows how far through the log the records have come.
func (p *logProgress) counting(records iter.Seq2[provenance.Record, error]) iter.Seq2[provenance.Record, error] {
	return func(yield func(provenance.Record, error) bool) {
		next := int64(0)
		for r, err := range records {
			if r.Index >= next {
				p.set(fmt.Sprint("record ", r.Index))
				next = r.Index + 1000
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

// stop clears the line.
func (p *logProgress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal != nil && p.shown {
		fmt.Fprint(p.terminal, "\r\x1b[K")
	}
	p.terminal = nil
}

// before returns w, or if it is the terminal, a writer that first stops p.
func (p *logProgress) before(w io.Writer) io.Writer {
	if f, ok := w.(*os.File); ok && isSmartTerminal(f) {
		return afterProgress{p, w}
	}
	return w
}

type afterProgress struct {
	progress *logProgress
	out      io.Writer
}

func (w afterProgress) Write(data []byte) (int, error) {
	w.progress.stop()
	return w.out.Write(data)
}
