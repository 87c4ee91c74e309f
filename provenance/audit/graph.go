package audit

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	tokensShown = 100
	// marksKept bounds, at twice this, the marks of each kind on a token's lane.
	marksKept = 32
)

// A lane is one token's life, as the log shows it.
type lane struct {
	token           string
	index           int64 // of its latest record
	first, last     time.Time
	allowed, denied sample

	anchor   int
	children []*lane
}

func (l *lane) add(at time.Time, denied bool) {
	if denied {
		l.denied.add(at)
	} else {
		l.allowed.add(at)
	}
}

// A sample counts times, and keeps an evenly spaced few.
type sample struct {
	count int64
	shift uint // every 1<<shift is kept
	times []int64
}

func (s *sample) add(at time.Time) {
	if s.count%(1<<s.shift) == 0 {
		s.times = append(s.times, at.UnixMicro())
	}
	s.count++
	if len(s.times) == 2*marksKept {
		for i := range marksKept {
			s.times[i] = s.times[2*i]
		}
		s.times = s.times[:marksKept]
		s.shift++
	}
}

// A graph is a root token and those below it, on one axis of time.
type graph struct {
	Period, Length string
	Root           *graphNode
}

type graphNode struct {
	tokenRef
	Grant           string
	Allowed, Denied int64
	// Positions are percentages of the graph's width.
	Start, Width   string
	Calls, Denials []string
	Children       []*graphNode
}

// graphs gives p the tokens that were used last, and returns them by id.
func (t *totals) graphs(p *page) map[string]*lane {
	lanes := t.lanes.Values()
	slices.SortFunc(lanes, func(a, b *lane) int { return cmp.Compare(b.index, a.index) })
	top := new(lane)
	drawn := map[string]*lane{}
	for _, l := range lanes[:min(len(lanes), tokensShown)] {
		parent := top
		for _, id := range t.chains.ancestry(l.token) {
			if drawn[id] == nil {
				known, _ := t.lanes.Get(id)
				drawn[id] = cmp.Or(known, &lane{token: id})
				drawn[id].anchor = len(drawn)
				parent.children = append(parent.children, drawn[id])
			}
			parent = drawn[id]
			parent.first, parent.last = earlier(parent.first, l.first), later(parent.last, l.last)
		}
	}
	p.TokensCut = len(lanes) > len(drawn)
	for _, root := range top.children {
		length := root.last.Sub(root.first)
		p.Graphs = append(p.Graphs, &graph{
			Period: period(root.first, root.last),
			Length: roughly(length),
			Root:   t.graphNode(root, root, drawn),
		})
	}
	return drawn
}

func (t *totals) graphNode(l, root *lane, drawn map[string]*lane) *graphNode {
	start := root.first.UnixMicro()
	length := max(1, root.last.UnixMicro()-start)
	percent := func(micros int64) string { return fmt.Sprintf("%.1f%%", 100*float64(micros)/float64(length)) }
	n := &graphNode{
		tokenRef: t.ref(l.token, drawn), Allowed: l.allowed.count, Denied: l.denied.count,
		Start: percent(l.first.UnixMicro() - start), Width: percent(l.last.UnixMicro() - l.first.UnixMicro()),
	}
	if c := t.chains.get(l.token); c.err == nil {
		n.Grant = t.grant(c.leaf())
		if l == root {
			n.Purpose = cmp.Or(n.Purpose, "root token")
		}
	} else if l.token != "" {
		n.Grant = text(c.err.Error())
	}
	for _, at := range l.allowed.times {
		n.Calls = append(n.Calls, percent(at-start))
	}
	for _, at := range l.denied.times {
		n.Denials = append(n.Denials, percent(at-start))
	}
	slices.SortFunc(l.children, func(a, b *lane) int {
		return cmp.Or(a.first.Compare(b.first), cmp.Compare(a.index, b.index))
	})
	for _, child := range l.children {
		n.Children = append(n.Children, t.graphNode(child, root, drawn))
	}
	return n
}

func roughly(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	default:
		return d.Round(time.Second).String()
	}
}
