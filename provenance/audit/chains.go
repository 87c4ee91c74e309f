package audit

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/recent"
	"github.com/writlet/writlet/provenance"
)

const (
	// maxLinks is a root and the deepest delegation that a verifier accepts.
	maxLinks = 9
	// parsedKept is in bytes of token text. Parsed links take some times that.
	parsedKept = 1 << 20
)

// An idKey stands for an id, whose length the log's writer chooses.
type idKey [16]byte

func keyOf(id string) idKey {
	sum := sha256.Sum256([]byte(id))
	return idKey(sum[:16])
}

// chains holds every link seen so far. A link is written once, and may be used
// at any later point, so none can be forgotten.
type chains struct {
	index  map[idKey]span
	text   spool
	parsed recent.Map[string, *chain]
	// err is the first failure of the spool, which says nothing about the log.
	err error
}

// A chain is the token that ends in some link. Each link follows from the one
// before, but nothing here says who signed the first.
type chain struct {
	links []delegation.Link
	err   error
	// revocable is set once the root is known to be trusted. It holds the links,
	// in order, and then the keys whose revocation would stop the token.
	revocable []idKey
}

func (c *chain) leaf() *delegation.Link { return &c.links[len(c.links)-1] }

func newChains() *chains {
	return &chains{index: map[idKey]span{}, parsed: recent.Map[string, *chain]{Limit: parsedKept}}
}

func (c *chains) close() { c.text.close() }

// add keeps the first valid link with an id, so that a later record cannot change
// what earlier ones rested on, but can stand in for one that was damaged.
func (c *chains) add(l *provenance.Link) {
	if jws, parent, ok := c.link(l.ID); ok {
		if jws == l.JWS && parent == l.Parent || c.get(l.ID).links != nil {
			return
		}
		c.parsed = recent.Map[string, *chain]{Limit: parsedKept}
	}
	if c.err == nil {
		// A JWS holds no space, and the parent's id may.
		c.index[keyOf(l.ID)], c.err = c.text.put(strings.ReplaceAll(l.JWS, " ", "?") + " " + l.Parent)
	}
}

func (c *chains) link(id string) (jws, parent string, ok bool) {
	at, ok := c.index[keyOf(id)]
	if !ok || c.err != nil {
		return "", "", false
	}
	var text string
	text, c.err = c.text.get(at)
	return strings.Cut(text, " ")
}

func (c *chains) get(id string) *chain {
	found, ok := c.parsed.Get(id)
	if ok {
		return found
	}
	var texts []string
	for next := id; next != "" || texts == nil; {
		jws, parent, ok := c.link(next)
		if !ok || len(texts) == maxLinks {
			return &chain{err: errors.New("the log does not hold its token")}
		}
		texts = append(texts, jws)
		next = parent
	}
	slices.Reverse(texts)
	found = new(chain)
	if found.links, found.err = parseLinks(texts, id); found.err != nil {
		found.links = nil
		found.err = fmt.Errorf("its token is not valid: %w", found.err)
	}
	c.parsed.Put(id, found, max(c.share(found.links), 1<<10))
	return found
}

// share has many siblings hold one copy of the links above them, so that more of
// them fit. It returns the size of those that are not shared.
func (c *chains) share(links []delegation.Link) (size int) {
	if n := len(links) - 1; n > 0 {
		if above := c.get(links[n-1].ID); len(above.links) == n && above.leaf().JWS == links[n-1].JWS {
			copy(links, above.links)
			links = links[n:]
		}
	}
	for _, l := range links {
		size += len(l.JWS)
	}
	return size
}

func parseLinks(texts []string, id string) ([]delegation.Link, error) {
	parsed, err := delegation.ParseChain([]byte(strings.Join(texts, "~")))
	if err != nil {
		return nil, err
	}
	if parsed.ID() != id {
		return nil, errors.New("the log holds another link under its id")
	}
	return parsed.UntrustedLinks()
}

// ancestry returns the ids from the root down to id, as far as the log has them.
func (c *chains) ancestry(id string) []string {
	ids := []string{id}
	for len(ids) < maxLinks {
		_, parent, _ := c.link(ids[0])
		if parent == "" || slices.Contains(ids, parent) {
			break
		}
		ids = slices.Insert(ids, 0, parent)
	}
	return ids
}
