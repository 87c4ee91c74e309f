package audit

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/provenance"
)

const (
	// linger is how long after its token has stopped a call may yet be logged, though the clock step back.
	linger = time.Minute
	// sharedKept is how long after its last token a named conversation's label, or a subject's sum, is carried.
	sharedKept = 30 * 24 * time.Hour
)

// Archive moves old records out of the log, as
// [provenance.Log.Archive] describes. What remains verifies and replays alone: it keeps
// the tokens, revocations, labels, sums, approvals and open calls that later calls rest on.
//
// It checks signatures, but does not judge the calls that it moves. [Verify] does,
// given Config.Archive.
func Archive(ctx context.Context, log *provenance.Log, cfg provenance.ArchiveConfig) (provenance.Archived, error) {
	c := newCarrier()
	defer c.chains.close()
	defer c.text.close()
	return log.Archive(ctx, cfg, c)
}

func newCarrier() *carrier {
	c := &carrier{
		replayer: emptyReplayer(newChains()), horizon: time.Now().Add(-linger),
		approved: map[idKey]provenance.Record{}, intents: map[idKey]intent{}, named: map[idKey]bool{},
		until: lifetimes{labels: map[string]time.Time{}, revoked: map[idKey]time.Time{}},
	}
	c.trustsAll = true
	return c
}

// A carrier follows the records that leave as a replay would, and keeps only what can still matter.
type carrier struct {
	*replayer
	horizon time.Time // what had stopped by then is of no use to a call that is not yet logged

	links    []loggedLink
	text     spool
	approved map[idKey]provenance.Record // by the call that each awaits
	intents  map[idKey]intent
	until    lifetimes
	// named holds the links and calls that the records that stay rest on.
	named map[idKey]bool
}

type loggedLink struct {
	id, writer string
	record     span
}

type intent struct{ token, writer string }

func (c *carrier) See(r provenance.Record, leaves bool) error {
	if !leaves && r.State != provenance.Carried {
		for _, call := range []idKey{keyOf(r.Cause), keyOf(r.ID)} {
			_, isOpen := c.intents[call]
			if _, isApproved := c.approved[call]; isOpen || isApproved {
				c.named[call] = true
			}
		}
		if r.Link != nil {
			c.chains.add(r.Link) // its parent may be leaving
		}
		if r.Link != nil || !c.named[keyOf(r.Token)] {
			c.need(r.Token)
		}
		return c.chains.err
	}
	if isState(&r) {
		return c.restoreAll(&r)
	}
	switch {
	case r.Link != nil:
		c.chains.add(r.Link)
		line, err := r.MarshalJSON()
		if err != nil {
			return err
		}
		at, err := c.text.put(string(line))
		c.links = append(c.links, loggedLink{r.Link.ID, r.Writer, at})
		return errors.Join(err, c.chains.err)
	case r.Kind == provenance.KindIntent:
		c.intents[keyOf(r.ID)] = intent{r.Token, r.Writer}
	case r.Kind == provenance.KindResult:
		delete(c.intents, keyOf(r.Cause))
	case r.Kind == provenance.KindNote && r.Tool == noteApproval:
		c.approved[keyOf(r.Cause)] = r
	case r.Kind == provenance.KindNote && r.Tool == noteRevoked:
		if revoked := c.chains.get(strings.ToLower(r.Reason)); revoked.err == nil {
			c.until.revoked[keyOf(revoked.leaf().ID)] = revoked.leaf().Expires.Add(stagesKept)
		}
	}
	delete(c.approved, keyOf(r.ID))
	c.follow(&r, false)
	c.extendLabels(r.Token)
	return c.chains.err
}

// need has a link and those above it carried.
func (c *carrier) need(token string) {
	for _, id := range c.chains.ancestry(token) {
		c.named[keyOf(id)] = true
	}
}

// extendLabels has the labels of a token's conversation carried for as long as that can go on.
func (c *carrier) extendLabels(token string) {
	chain := c.chains.get(token)
	if chain.err != nil {
		return
	}
	root := chain.links[0]
	until := root.Expires
	if root.Identity.Conversation != "" {
		until = until.Add(sharedKept)
	}
	for _, l := range chain.links {
		rules, _ := l.Scope.Flow()
		for _, rule := range rules {
			for _, key := range c.labelKeys(chain, rule.Name) {
				c.until.labels[key] = later(c.until.labels[key], until)
			}
		}
	}
}

// isUnexpired and isInForce report whether a token was so at the horizon.
func (c *carrier) isUnexpired(token string) bool {
	chain := c.chains.get(token)
	return chain.err == nil && chain.leaf().Expires.After(c.horizon)
}

func (c *carrier) isInForce(token string) bool {
	if !c.isUnexpired(token) {
		return false
	}
	for _, l := range slices.Backward(c.chains.get(token).links) {
		if when, ok := c.stopped[keyOf(l.ID)]; ok && when < c.horizon.UnixMicro() {
			return false
		}
		if _, isLocal := c.local[keyOf(l.ID)]; !isLocal {
			break
		}
	}
	return true
}

// Carry leaves out the links of a writer that has closed, since any other logs them again before use.
func (c *carrier) Carry(isOpen func(writer string) bool) ([]provenance.Record, error) {
	var approvals []provenance.Record
	for call, r := range c.approved {
		if c.named[call] || isOpen(r.Writer) && c.isInForce(r.Token) {
			c.need(r.Token)
			approvals = append(approvals, r)
		}
	}
	for call, i := range c.intents {
		if c.named[call] || isOpen(i.writer) {
			c.need(i.token)
		} else {
			delete(c.intents, call)
		}
	}
	for _, l := range c.links {
		_, isReader := c.readers.Get(keyOf(l.id)) // it stays one in any process
		if isReader && c.isUnexpired(l.id) || isOpen(l.writer) && c.isInForce(l.id) {
			c.need(l.id)
		}
	}

	// A link is carried once, and once more for each other open writer that counts on it.
	var carried []provenance.Record
	var kept []idKey
	given := map[loggedLink]bool{}
	for _, l := range c.links {
		once, byWriter := loggedLink{id: l.id}, loggedLink{id: l.id, writer: l.writer}
		if !c.named[keyOf(l.id)] || given[byWriter] || given[once] && !isOpen(l.writer) {
			continue
		}
		line, err := c.text.get(l.record)
		if err != nil {
			return nil, err
		}
		var r provenance.Record
		if err := r.UnmarshalJSON([]byte(line)); err != nil {
			return nil, err
		}
		if !given[once] {
			kept = append(kept, keyOf(l.id))
		}
		given[once], given[byWriter] = true, true
		r.Link.JWS, r.Link.Parent, _ = c.chains.link(l.id) // this copy may be the damaged one
		carried = append(carried, r)
	}
	state, err := c.save(kept)
	return append(append(carried, approvals...), state), errors.Join(err, c.chains.err)
}
