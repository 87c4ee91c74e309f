package delegation

import "sync"

// A linkCache spares the signatures and the parsing of links that were verified
// before. When one generation fills, the one before it is dropped.
type linkCache struct {
	mu           sync.Mutex
	young, older map[cacheKey]*link
	size         int
}

// A cacheKey is the whole text of a link, signature too, under the very parent
// against which it was verified.
type cacheKey struct {
	parent *link // nil for a root
	text   string
}

// generationSize is in bytes of token text. Parsed links take some times that.
const generationSize = 4 << 20

// known returns as many of a chain's first links as the cache holds.
func (c *linkCache) known(texts []string) []*link {
	links := make([]*link, 0, maxDepth+1)
	c.mu.Lock()
	defer c.mu.Unlock()
	var parent *link
	for _, text := range texts {
		l := c.young[cacheKey{parent, text}]
		if l == nil {
			if l = c.older[cacheKey{parent, text}]; l == nil {
				break
			}
			c.put(parent, l)
		}
		links, parent = append(links, l), l
	}
	return links
}

func (c *linkCache) add(parent, l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.put(parent, l)
}

func (c *linkCache) put(parent, l *link) {
	if c.size += len(l.JWS); c.young == nil || c.size > generationSize {
		c.older, c.young, c.size = c.young, map[cacheKey]*link{}, len(l.JWS)
	}
	c.young[cacheKey{parent, l.JWS}] = l
}
