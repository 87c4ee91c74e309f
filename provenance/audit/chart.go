package audit

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	maxBars = 120
	// barsKept is how many a histogram holds before it widens them.
	barsKept = 4 * maxBars
)

// steps multiply a bar's width: 1 ms, 5 ms and on to 1 s, 1 minute, 1 hour and
// 1 day. Past them it doubles.
var steps = []int64{5, 2, 5, 2, 5, 2, 5, 2, 3, 2, 5, 2, 3, 2, 3, 2, 2, 2}

// A histogram counts calls over a period that is not known beforehand.
type histogram struct {
	width int64 // in milliseconds
	step  int
	bars  map[int64][2]int64 // allowed and denied, by time over width
}

func (h *histogram) add(at time.Time, denied bool) {
	if h.bars == nil {
		h.bars = map[int64][2]int64{}
		h.width = 1
	}
	key := max(at.UnixMilli(), 0) / h.width
	counts := h.bars[key]
	if denied {
		counts[1]++
	} else {
		counts[0]++
	}
	h.bars[key] = counts
	if len(h.bars) > barsKept {
		h.widen()
	}
}

func (h *histogram) widen() {
	factor := int64(2)
	if h.step < len(steps) {
		factor = steps[h.step]
	}
	wider := map[int64][2]int64{}
	for key, counts := range h.bars {
		sum := wider[key/factor]
		wider[key/factor] = [2]int64{sum[0] + counts[0], sum[1] + counts[1]}
	}
	h.bars = wider
	h.width *= factor
	h.step++
}

// A chart is Columns wide and 100 high.
type chart struct {
	Columns, Peak  int64
	From, To, Each string
	Bars           []bar
}

type bar struct {
	X                        int64
	Top, Height, DeniedShare float64
	Title                    string
}

func (h *histogram) chart() *chart {
	if h.bars == nil {
		return nil
	}
	keys := slices.Sorted(maps.Keys(h.bars))
	for keys[len(keys)-1]-keys[0] >= maxBars {
		h.widen()
		keys = slices.Sorted(maps.Keys(h.bars))
	}
	layout := time.DateTime
	if h.width < 1000 {
		layout += ".000"
	}
	when := func(key int64) string { return time.UnixMilli(key * h.width).UTC().Format(layout) }
	c := &chart{Columns: max(keys[len(keys)-1]-keys[0]+1, maxBars/5), Each: inWords(h.width)}
	c.From, c.To = when(keys[0]), when(keys[0]+c.Columns)
	for _, counts := range h.bars {
		c.Peak = max(c.Peak, counts[0]+counts[1])
	}
	// One denial among thousands of calls must still be seen.
	height := func(n int64) float64 { return float64(min(n, 1) * max(3, 100*n/c.Peak)) }
	for _, key := range keys {
		allowed, denied := h.bars[key][0], h.bars[key][1]
		total := height(allowed + denied)
		title := fmt.Sprintf("%s: %s allowed, %s denied", when(key), number(allowed), number(denied))
		c.Bars = append(c.Bars, bar{key - keys[0], 100 - total, total, height(denied), title})
	}
	return c
}

func inWords(millis int64) string {
	for _, unit := range []struct {
		name string
		size time.Duration
	}{{"day", 24 * time.Hour}, {"hour", time.Hour}, {"minute", time.Minute}, {"second", time.Second}} {
		if millis >= unit.size.Milliseconds() {
			return count(millis/unit.size.Milliseconds(), unit.name)
		}
	}
	return count(millis, "millisecond")
}
