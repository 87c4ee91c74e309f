package provenance

import "os"

// progressStep is how many bytes pass between two reports.
const progressStep = 1 << 20

// A progress tells a caller how much of the log has been read.
type progress struct {
	tell        func(done, total int64) // may be nil
	done, total int64
}

func newProgress(tell func(done, total int64), dir string, firsts []int64) progress {
	p := progress{tell: tell}
	for _, first := range firsts {
		if info, err := os.Stat(segmentPath(dir, first)); err == nil {
			p.total += info.Size()
		}
	}
	return p
}

func (p *progress) add(n int64) {
	before := p.done
	if p.done += n; p.tell != nil && p.done/progressStep != before/progressStep {
		p.tell(p.done, max(p.done, p.total))
	}
}

func (p *progress) finish() {
	if p.tell != nil {
		p.tell(p.done, p.done)
	}
}
