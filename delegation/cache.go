package delegation

import (
	"sync"

	"github.com/writlet/writlet/internal/recent"
)

// A linkCache spares the signatures and the parsing of links that were verified before.
type linkCache struct {
	mu    sync.Mutex
	links recent.Map[cacheKey, *link]
}

// A cacheKey is the whole text of a link, signature too, under the very parent
// against which it was verified.
type cacheKey struct {
	parent *link // nil for a root
	text   string
}

// cacheSize is in bytes of token text. Parsed links take some times that.
const cacheSize = 4 << 20

// known returns as many of a chain's first links as the cache holds.
func (c *linkCache) known(texts []string) (links []*link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var parent *link
	for _, text := range texts {
		l, ok := c.links.Get(cacheKey{parent, text})
		if !ok {
			break
		}
		links = append(links, l)
		parent = l
	}
	return links
}

func (c *linkCache) add(parent, l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.links.Limit = cacheSize
	c.links.Put(cacheKey{parent, l.JWS}, l, len(l.JWS))
}
