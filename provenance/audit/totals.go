package audit

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/internal/recent"
	"github.com/writlet/writlet/provenance"
)

// What a page shows of a long log, and keeps count of on the way.
const (
	callsShown = 500
	rowsShown  = 200
	rowsKept   = 5000
)

// totals gathers a page from records, in bounded memory.
type totals struct {
	Style
	view   View
	chains *chains
	shown  recent.Map[string, bool] // whether a token is in view
	held   map[string]bool          // the view's token, and the links that took the place of one in view

	allowed, denied, errors, links, events int64

	intents, results int64
	first, last      time.Time
	activity         histogram
	lanes            recent.Map[string, *lane]
	calls            []*entry
	open             recent.Map[string, *entry]
	staged           recent.Map[string, bool]      // commands whose changes went no further than a stage
	applies          map[string]*provenance.Record // the intents of those that may yet be refused

	denials, changed, read, hosts, labels table
}

func newTotals(known *chains, view View) *totals {
	t := &totals{Style: Style{Workspace: view.Workspace}, view: view, chains: known}
	t.held, t.applies = map[string]bool{view.Token: true}, map[string]*provenance.Record{}
	t.shown.Limit = rowsKept
	t.staged.Limit = rowsKept
	t.lanes.Limit = rowsKept / 2
	t.open.Limit = rowsKept
	return t
}

func (t *totals) inView(r *provenance.Record) bool {
	if r.Time.Before(t.view.Since) || !t.view.Until.IsZero() && !r.Time.Before(t.view.Until) {
		return false
	}
	if t.view.Subject != "" && t.subjectOf(r) != t.view.Subject {
		return false
	}
	if t.view.Token == "" {
		return true
	}
	shown, known := t.shown.Get(r.Token)
	if !known || r.Link != nil {
		shown = t.isHeld(r.Token)
		t.shown.Put(r.Token, shown, 1)
	}
	return shown
}

// subjectOf goes by the token if it can, since a link's record has no subject.
func (t *totals) subjectOf(r *provenance.Record) string {
	if c := t.chains.get(r.Token); c.err == nil {
		return c.leaf().Identity.Subject
	}
	return r.Subject
}

func (t *totals) isHeld(token string) bool {
	return slices.ContainsFunc(t.chains.ancestry(token), func(id string) bool { return t.held[id] })
}

func (t *totals) add(r *provenance.Record) {
	// These notes bear on records in view, even if they are not.
	if earlier := r.InPlaceOf(); earlier != "" && t.isHeld(earlier) {
		t.held[r.Token] = true
		t.shown.Remove(r.Token)
	} else if endsStaged(r) {
		t.staged.Put(r.Cause, true, 1)
	} else if r.Kind == provenance.KindNote && r.Tool == noteSettled {
		t.settle(r)
	}
	if r.Kind == provenance.KindResult {
		t.addResult(r)
		return
	}
	if !t.inView(r) {
		return
	}
	l := t.touch(r)
	if r.Link != nil {
		t.links++
		return
	}
	if routine(r) {
		return
	}
	e := t.describe(r)
	t.calls = append(t.calls, e)
	if len(t.calls) > 2*callsShown {
		t.calls = slices.Clone(t.calls[callsShown:])
	}
	t.events++
	if changesLabel(r) { // a row for each, since conversations share a label's name
		t.labels.row(r.ID, r).Detail = e.what + ", " + strings.TrimPrefix(e.status+" "+e.why, "labelled ")
	}
	if r.Kind != provenance.KindCall && r.Kind != provenance.KindIntent {
		return
	}
	denied := r.Decision == provenance.Denied
	t.activity.add(r.Time, denied)
	l.add(r.Time, denied)
	if r.Kind == provenance.KindIntent && r.Tool == applyLabel && len(t.applies) < rowsKept {
		t.applies[r.ID] = new(*r)
	} else {
		t.addEffects(r, denied)
	}
	switch {
	case denied:
		t.denied++
		t.denials.row(e.what, r).count(true).Detail = e.why
	case r.Kind == provenance.KindIntent:
		t.allowed++
		t.intents++
		t.open.Put(r.ID, e, 1)
	default:
		t.allowed++
		if e.tone == toneFailed {
			t.errors++
		}
	}
}

// addResult goes by its intent, since a call in view may end out of it.
func (t *totals) addResult(r *provenance.Record) {
	if intent := t.applies[r.Cause]; intent != nil && !isRefusedApply(r) {
		t.addEffects(intent, false)
	}
	delete(t.applies, r.Cause)
	e, known := t.open.Get(r.Cause)
	t.open.Remove(r.Cause)
	if !known {
		if !t.open.Forgot() || !t.inView(r) {
			return
		}
		e = new(entry)
	}
	t.touch(r)
	t.results++
	t.finish(e, r)
	if e.tone == toneFailed {
		t.errors++
	}
	if isStaged, _ := t.staged.Get(r.Cause); r.Outcome != nil && !isStaged && !isStagedCall(r) {
		for _, path := range r.Outcome.Changed {
			if row, ok := t.changed.rows.Get(t.path(path)); !ok || row.index != e.index { // else its intent counted it
				t.changed.row(t.path(path), r).count(false).Detail = shortName(r.Tool)
			}
		}
	}
}

// settle takes a note as the result of the killed apply that it says was reversed.
func (t *totals) settle(note *provenance.Record) {
	for id, intent := range t.applies {
		if reverses(note, intent) {
			result := *intent
			result.Kind, result.Cause = provenance.KindResult, id
			result.Outcome = &provenance.Outcome{Error: "it was killed, and then undone", Refunded: true}
			t.addResult(&result)
		}
	}
}

// touch extends the period, and the life of r's token, to r.
func (t *totals) touch(r *provenance.Record) *lane {
	t.first, t.last = earlier(t.first, r.Time), later(t.last, r.Time)
	l, ok := t.lanes.Get(r.Token)
	if !ok {
		l = &lane{token: r.Token}
		t.lanes.Put(r.Token, l, 1)
	}
	l.first, l.last = earlier(l.first, r.Time), later(l.last, r.Time)
	l.index = r.Index
	return l
}

func (t *totals) addEffects(r *provenance.Record, denied bool) {
	for _, e := range r.Effects {
		switch {
		case e.Name == "net":
			t.hosts.row(text(cmp.Or(e.Host, e.Target)), r).count(denied).Detail = t.effect(e, e.Name)
		case denied:
		case changesFile(e) && !isStagedCall(r):
			if row := t.changed.row(t.path(e.Target), r).count(false); row.index == r.Index {
				row.Detail = shortName(r.Tool)
			}
		case e.Name == "fs.read":
			t.read.row(t.path(e.Target), r).count(false)
		}
	}
}

// A table counts calls by what they reached.
type table struct{ rows recent.Map[string, *row] }

type row struct {
	Name, Detail    string
	Allowed, Denied int64
	Token           tokenRef
	token           string
	index           int64
	time            time.Time
}

func (r *row) When() string { return r.time.UTC().Format(time.DateTime) }

func (r *row) count(denied bool) *row {
	if denied {
		r.Denied++
	} else {
		r.Allowed++
	}
	return r
}

func (t *table) row(name string, r *provenance.Record) *row {
	found, ok := t.rows.Get(name)
	if !ok {
		found = &row{Name: strings.Clone(name)}
		t.rows.Limit = rowsKept
		t.rows.Put(found.Name, found, 1)
	}
	if r.Index >= found.index { // an apply is counted late
		found.token, found.index, found.time = r.Token, r.Index, r.Time
	}
	return found
}

// A listing is the latest rows of a table.
type listing struct {
	Rows []*row
	// Total is how many there are or, if Over, fewer than that.
	Total int64
	Over  bool
}

func (l listing) Cut() bool { return l.Total > int64(len(l.Rows)) }

func (t *totals) listing(from *table, drawn map[string]*lane) listing {
	rows := from.rows.Values()
	slices.SortFunc(rows, func(a, b *row) int {
		return cmp.Or(cmp.Compare(b.index, a.index), cmp.Compare(a.Name, b.Name))
	})
	l := listing{Rows: rows[:min(len(rows), rowsShown)], Total: int64(len(rows)), Over: from.rows.Forgot()}
	for _, r := range l.Rows {
		r.Token = t.ref(r.token, drawn)
	}
	return l
}

// A tokenRef names a token, and links to it if the page draws it.
type tokenRef struct {
	ID, Purpose string
	Anchor      int
}

func (t *totals) ref(id string, drawn map[string]*lane) tokenRef {
	ref := tokenRef{ID: shortID(id)}
	if c := t.chains.get(id); c.err == nil {
		ref.Purpose = t.prose(c.leaf().Purpose)
	}
	if l := drawn[id]; l != nil {
		ref.Anchor = l.anchor
	}
	return ref
}

type callRow struct {
	Tone                              tone
	ID, When, Status, What, Why, More string
	State                             provenance.State // unless sealed
	Token                             tokenRef
	Nested                            bool
}

func (t *totals) page() *page {
	for _, intent := range t.applies { // whose outcome is unknown
		t.addEffects(intent, false)
	}
	p := &page{
		Workspace: text(t.Workspace), Selection: t.selection(), Chart: t.activity.chart(), Events: t.events,
		Allowed: t.allowed, Denied: t.denied, Errors: t.errors, Unknown: max(0, t.intents-t.results), Links: t.links,
	}
	if !t.first.IsZero() {
		p.Period = period(t.first, t.last)
	}
	drawn := t.graphs(p)
	p.Denials = t.listing(&t.denials, drawn)
	p.Labels = t.listing(&t.labels, drawn)
	p.Hosts = t.listing(&t.hosts, drawn)
	p.Changed = t.listing(&t.changed, drawn)
	p.Read = t.listing(&t.read, drawn)
	for _, e := range t.calls[max(0, len(t.calls)-callsShown):] {
		call := callRow{
			Tone: e.tone, ID: text(e.id), When: e.time.UTC().Format(time.DateTime), Status: strings.ToLower(e.status),
			What: e.what, Why: e.why, More: e.more, Token: t.ref(e.token, drawn), Nested: e.cause != "",
		}
		if e.state != provenance.Sealed {
			call.State = e.state
		}
		p.Calls = append(p.Calls, call)
	}
	return p
}

func (t *totals) selection() string {
	var parts []string
	if t.view.Token != "" {
		parts = append(parts, "token "+shortID(t.view.Token)+" and those below it")
	}
	if t.view.Subject != "" {
		parts = append(parts, "subject "+text(t.view.Subject))
	}
	if !t.view.Since.IsZero() {
		parts = append(parts, "from "+t.view.Since.UTC().Format(time.DateTime))
	}
	if !t.view.Until.IsZero() {
		parts = append(parts, "before "+t.view.Until.UTC().Format(time.DateTime))
	}
	return strings.Join(parts, ", ")
}

func period(first, last time.Time) string {
	first, last = first.UTC(), last.UTC()
	switch {
	case first.Unix() == last.Unix():
		return first.Format(time.DateTime) + " UTC"
	case first.Format(time.DateOnly) == last.Format(time.DateOnly):
		return first.Format(time.DateTime) + " to " + last.Format(time.TimeOnly) + " UTC"
	default:
		return first.Format(time.DateTime) + " to " + last.Format(time.DateTime) + " UTC"
	}
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
