package provenance

import "os"

// progressStep is how many bytes pass between two reports.
const progressStep = 1 << 20

// A progress tells a caller how much of the log has been read.
type progress struct {
	report      func(done, total int64) // may be nil
	done, total int64
}

func newProgress(report func(done, total int64), c *cursor) progress {
	p := progress{report: report}
	for _, first := range c.firsts {
		if info, err := os.Stat(segmentPath(c.dir, first)); err == nil {
			p.total += info.Size()
		} else {
			p.total += segmentSize // it is compressed
		}
	}
	return p
}

func (p *progress) add(n int64) {
	before := p.done
	p.done += n
	if p.report != nil && p.done/progressStep != before/progressStep {
		p.report(p.done, max(p.done, p.total))
	}
}

func (p *progress) finish() {
	if p.report != nil {
		p.report(p.done, p.done)
	}
}
