package audit

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/writlet/writlet/internal/recent"
	"github.com/writlet/writlet/provenance"
)

const (
	// treeLines is how many lines are gathered before they are drawn.
	treeLines = 10_000
	// maxNesting keeps a run of calls that each name the last as their cause
	// from being indented without end.
	maxNesting = 8
)

// WriteTree draws records as a tree: each token under its parent, and each call,
// joined with its result, under its token or the call that caused it.
//
// A long log is drawn in parts, with the tokens repeated. A call that spans two
// parts shows as "started", and again where it ends.
//
// It reads on past a [provenance.DamageError], and returns the first.
func WriteTree(w io.Writer, records iter.Seq2[provenance.Record, error], style Style) error {
	t := &tree{printer: newPrinter(w, style), open: map[string]*entry{}}
	defer t.chains.close()
	err := each(records, t.add)
	t.abandon()
	return cmp.Or(t.draw(), t.chains.err, err)
}

// WriteLines writes a line for each record as soon as it comes, for use with
// [provenance.Follow]. A call that changes something shows as "started", and
// again where it ends. Errors are as for [WriteTree].
func WriteLines(w io.Writer, records iter.Seq2[provenance.Record, error], style Style) error {
	p := newPrinter(w, style)
	defer p.chains.close()
	open := recent.Map[string, *entry]{Limit: treeLines}
	err := each(records, func(r *provenance.Record) error {
		e := style.describe(r)
		if intent, ok := open.Get(r.Cause); ok && r.Kind == provenance.KindResult {
			open.Remove(r.Cause)
			e.what = intent.what
		}
		switch {
		case r.Link != nil:
			p.chains.add(r.Link)
			fmt.Fprintln(p.out, p.clock(r.Time), p.tokenLine(r.Link.ID))
			return p.out.Flush()
		case r.Kind == provenance.KindIntent:
			open.Put(r.ID, e, 1)
			e.tone, e.status = toneNote, "started"
		}
		fmt.Fprintf(p.out, "%s %-8s %s\n", p.clock(r.Time), shortID(r.Token), p.callLine(e))
		return p.out.Flush()
	})
	return cmp.Or(p.chains.err, err)
}

// each passes the records to f until it fails, or the sequence does for any
// reason but damage.
func each(records iter.Seq2[provenance.Record, error], f func(*provenance.Record) error) error {
	var damage error
	for r, err := range records {
		if _, ok := errors.AsType[*provenance.DamageError](err); ok {
			damage = cmp.Or(damage, err)
			continue
		}
		if err == nil {
			err = f(&r)
		}
		if err != nil {
			return err
		}
	}
	return damage
}

type printer struct {
	Style
	out    *bufio.Writer
	chains *chains
	day    string // of the last time shown
}

func newPrinter(w io.Writer, style Style) *printer {
	return &printer{Style: style, out: bufio.NewWriter(w), chains: newChains()}
}

// clock gives the date only when it changes.
func (p *printer) clock(t time.Time) string {
	t = t.Local()
	shown := t.Format(time.TimeOnly)
	if day := t.Format(time.DateOnly); day != p.day {
		p.day = day
		shown = day + " " + shown
	}
	return p.paint(toneNote, shown)
}

func (p *printer) tokenLine(id string) string {
	if id == "" {
		return "no token"
	}
	c := p.chains.get(id)
	if c.err != nil {
		return "token " + shortID(id)
	}
	line := "token " + shortID(id)
	if purpose := c.leaf().Purpose; purpose != "" {
		line += " " + p.prose(purpose)
	}
	return line + " " + p.paint(toneNote, "["+p.grant(c.leaf())+"]")
}

// callLine puts the status first, where no text from an agent can pose as it.
func (p *printer) callLine(e *entry) string {
	status := e.status
	if e.state == provenance.Recovered {
		status += " (recovered)"
	}
	line := p.paint(e.tone, fmt.Sprintf("%-6s", status)) + " " + e.what
	if e.why != "" {
		line += " — " + e.why
	}
	if e.more != "" {
		line += " " + p.paint(toneNote, "("+e.more+")")
	}
	return line
}

type tree struct {
	*printer
	part []*entry
	// open holds the intents that await a result, and drawn those of them that
	// are not in this part.
	open  map[string]*entry
	drawn map[*entry]bool
}

func (t *tree) add(r *provenance.Record) error {
	switch intent := t.open[r.Cause]; {
	case r.Link != nil:
		t.chains.add(r.Link)
		t.part = append(t.part, &entry{kind: provenance.KindLink, token: r.Link.ID, time: r.Time})
	case routine(r):
	case r.Kind == provenance.KindResult && intent != nil:
		t.finish(intent, r)
		t.stopWaiting(intent)
	default:
		e := t.describe(r)
		t.part = append(t.part, e)
		if r.Kind == provenance.KindIntent {
			t.open[r.ID] = e
		}
	}
	if len(t.part) < treeLines {
		return nil
	}
	if len(t.open) > treeLines {
		t.abandon()
	}
	return t.draw()
}

func (t *tree) stopWaiting(intent *entry) {
	delete(t.open, intent.id)
	if t.drawn[intent] {
		delete(t.drawn, intent)
		t.part = append(t.part, intent)
	}
}

// abandon stops waiting for results.
func (t *tree) abandon() {
	byIndex := func(a, b *entry) int { return cmp.Compare(a.index, b.index) }
	for _, e := range slices.SortedFunc(maps.Values(t.open), byIndex) {
		t.stopWaiting(e)
	}
}

// A node is a token, if it has no entry, or else a call.
type node struct {
	entry    *entry
	token    string
	time     time.Time
	nesting  int
	children []*node
}

func (t *tree) draw() error {
	for _, root := range t.arrange() {
		t.day = ""
		t.drawNode(root, "", "")
	}
	t.part = t.part[:0]
	t.drawn = map[*entry]bool{}
	for _, e := range t.open {
		t.drawn[e] = true
	}
	return t.out.Flush()
}

func (t *tree) arrange() []*node {
	top := new(node)
	tokens, calls := map[string]*node{}, map[string]*node{}
	for _, e := range t.part {
		parent := tokens[e.token]
		if parent == nil {
			parent = top
			for _, id := range t.chains.ancestry(e.token) {
				if tokens[id] == nil {
					tokens[id] = &node{token: id, time: e.time}
					parent.children = append(parent.children, tokens[id])
				}
				parent = tokens[id]
			}
		}
		if e.kind == provenance.KindLink {
			continue
		}
		if cause := calls[e.cause]; cause != nil && cause.token == e.token && cause.nesting < maxNesting {
			parent = cause
		}
		calls[e.id] = &node{entry: e, token: e.token, time: e.time, nesting: parent.nesting + 1}
		parent.children = append(parent.children, calls[e.id])
	}
	return top.children
}

func (t *tree) drawNode(n *node, branch, indent string) {
	var line string
	switch {
	case n.entry == nil:
		line = t.tokenLine(n.token)
	case t.open[n.entry.id] == n.entry:
		started := *n.entry
		started.tone, started.status = toneNote, "started"
		line = t.callLine(&started)
	default:
		line = t.callLine(n.entry)
	}
	fmt.Fprintf(t.out, "%s%s %s\n", t.paint(toneNote, branch), t.clock(n.time), line)
	for i, child := range n.children {
		if i < len(n.children)-1 {
			t.drawNode(child, indent+"├─ ", indent+"│  ")
		} else {
			t.drawNode(child, indent+"└─ ", indent+"   ")
		}
	}
}
