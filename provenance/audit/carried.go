package audit

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/writlet/writlet/provenance"
)

const (
	// noteState is the carried note whose arguments are a savedState.
	noteState    = "replay.state"
	stateVersion = 1
)

// A savedState is what a replay knew where the log was cut, besides links and approvals.
type savedState struct {
	Version int           `json:"version"`
	Latest  time.Time     `json:"latest"`
	Links   []savedLink   `json:"links,omitempty"`
	Revoked []savedRevoke `json:"revoked,omitempty"`
	Labels  []savedLabel  `json:"labels,omitempty"`
	Totals  []savedTotal  `json:"totals,omitempty"`
	Open    []savedCall   `json:"open,omitempty"`
}

type savedLink struct {
	Key     idKey `json:"key"`
	Stopped int64 `json:"stopped,omitzero"` // in Unix microseconds
	Local   bool  `json:"local,omitzero"`
	Reader  bool  `json:"reader,omitzero"`
}

type savedRevoke struct {
	Key   idKey     `json:"key"`
	At    int64     `json:"at"`             // in Unix microseconds
	Until time.Time `json:"until,omitzero"` // zero for a key, or a link that the log does not have
}

type savedLabel struct {
	Key   string    `json:"key"`
	At    time.Time `json:"at"`
	Call  idKey     `json:"call"`
	Until time.Time `json:"until"`
}

type savedTotal struct {
	Name    string        `json:"name"`
	Sum     int64         `json:"sum"`
	Charges []savedCharge `json:"charges,omitempty"`
	Until   time.Time     `json:"until"`
}

type savedCharge struct {
	Total  string    `json:"total,omitzero"` // in a savedCall
	At     time.Time `json:"at"`
	Amount int64     `json:"amount"`
	Limit  int64     `json:"limit"`
}

type savedCall struct {
	Key     idKey         `json:"key"`
	Token   string        `json:"token"`
	Writer  string        `json:"writer"`
	Exec    bool          `json:"exec,omitzero"`
	Remote  bool          `json:"remote,omitzero"`
	Charges []savedCharge `json:"charges,omitempty"`
}

// lifetimes say until when labels and revocations can matter.
type lifetimes struct {
	labels  map[string]time.Time
	revoked map[idKey]time.Time
}

// isState is never true of a record that a caller wrote.
func isState(r *provenance.Record) bool { return r.State == provenance.Carried && r.Tool == noteState }

// save returns the state that can matter to any record after the cut.
func (c *carrier) save(links []idKey) (provenance.Record, error) {
	// The records that stay are from about the time of the last one that leaves, or later.
	from := c.latest.Add(-linger)
	if c.horizon.Before(from) {
		from = c.horizon
	}
	s := savedState{Version: stateVersion, Latest: c.latest}
	for _, key := range links {
		l := savedLink{Key: key, Stopped: c.stopped[key]}
		_, l.Local = c.local[key]
		_, l.Reader = c.readers.Get(key)
		s.Links = append(s.Links, l)
	}
	for key, at := range c.revoked {
		if until := c.until.revoked[key]; until.IsZero() || until.After(from) {
			s.Revoked = append(s.Revoked, savedRevoke{key, at, until})
		}
	}
	for key, l := range c.labels.All() {
		if until := c.until.labels[key]; until.After(from) {
			s.Labels = append(s.Labels, savedLabel{key, l.at, l.call, until})
		}
	}
	for name, t := range c.totals.All() {
		if t.until.After(from) {
			saved := savedTotal{Name: name, Sum: t.sum, Until: t.until}
			for _, charge := range t.charges {
				saved.Charges = append(saved.Charges, savedCharge{"", charge.at, charge.amount, charge.limit})
			}
			s.Totals = append(s.Totals, saved)
		}
	}
	for key, call := range c.open.All() {
		i, ok := c.intents[key]
		if !ok {
			continue
		}
		saved := savedCall{Key: key, Token: i.token, Writer: i.writer, Exec: call.exec, Remote: call.remote}
		for _, charge := range call.charges {
			if t := charge.to; t != nil {
				saved.Charges = append(saved.Charges, savedCharge{t.name, charge.at, charge.amount, charge.limit})
			}
		}
		s.Open = append(s.Open, saved)
	}
	args, err := json.Marshal(s)
	return provenance.Record{Version: 1, Time: c.latest, Kind: provenance.KindNote, Tool: noteState, Args: args}, err
}

func parseState(data []byte) (s savedState, err error) {
	err = json.Unmarshal(data, &s)
	if s.Version > stateVersion {
		return s, fmt.Errorf("what the log carries from its archive is of version %d, "+
			"and this program knows only version %d: upgrade Writlet", s.Version, stateVersion)
	}
	if err != nil || s.Version != stateVersion {
		return s, errors.Join(errors.New("what the log carries from its archive is malformed"), err)
	}
	return s, nil
}

// restore takes up the state in a carried note, and returns it.
func (p *replayer) restore(r *provenance.Record) (savedState, error) {
	s, err := parseState(r.Args)
	if err != nil {
		return s, err
	}
	p.latest = later(p.latest, s.Latest)
	for _, l := range s.Links {
		if l.Stopped != 0 {
			p.stopped[l.Key] = l.Stopped
		}
		if l.Local {
			p.local[l.Key] = struct{}{}
		}
		if l.Reader {
			p.readers.Put(l.Key, struct{}{}, 1)
		}
	}
	for _, revoked := range s.Revoked {
		p.revoked[revoked.Key] = revoked.At
	}
	for _, l := range s.Labels {
		p.labels.Put(l.Key, label{l.At, l.Call}, 1)
	}
	for _, saved := range s.Totals {
		t := &total{name: saved.Name, sum: saved.Sum, until: saved.Until}
		for _, c := range saved.Charges {
			t.charges = append(t.charges, &charge{t, c.At, c.Amount, c.Limit})
		}
		p.totals.Put(t.name, t, 1)
	}
	claimed := map[*charge]bool{}
	for _, saved := range s.Open {
		call := openCall{token: keyOf(saved.Token), exec: saved.Exec, remote: saved.Remote, uncounted: true}
		call.paid = p.chains.get(saved.Token).payments() // a proxy's part in it may follow the cut
		for _, c := range saved.Charges {
			t, ok := p.totals.Get(c.Total)
			if !ok {
				continue
			}
			// A refund must reach the total's own charge, or its window would take it off again.
			own := &charge{t, c.At, c.Amount, c.Limit}
			isSame := func(o *charge) bool { return !claimed[o] && o.at.Equal(c.At) && o.amount == c.Amount }
			if i := slices.IndexFunc(t.charges, isSame); i >= 0 {
				own = t.charges[i]
			}
			claimed[own] = true
			call.charges = append(call.charges, own)
		}
		p.open.Put(saved.Key, call, 1)
	}
	return s, nil
}

// restoreAll also takes up what only the next archive needs.
func (c *carrier) restoreAll(r *provenance.Record) error {
	s, err := c.restore(r)
	for _, revoked := range s.Revoked {
		c.until.revoked[revoked.Key] = revoked.Until
	}
	for _, l := range s.Labels {
		c.until.labels[l.Key] = l.Until
	}
	for _, call := range s.Open {
		c.intents[call.Key] = intent{call.Token, call.Writer}
	}
	return err
}
