package delegation

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/writlet/writlet/internal/strictjson"
)

// The draft's limits. They bound the work that an unverified chain can cause.
const (
	maxLinkSize  = 64 << 10
	maxChainSize = 256 << 10
	maxDepth     = 8

	maxChainText = 4 * maxChainSize // room for UTF-16 and wrapping
)

// A Chain is a token: signed links from an issuer down to a holder. It is inert
// data, and confers nothing without the holder's key.
type Chain struct {
	links []string
}

// separator is not a line end, so that a token survives being wrapped.
const separator = "~"

// ParseChain reads what [Chain.String] gives, or a JSON array of links. It
// forgives what editors and terminals add: a byte order mark, quotes, line ends.
// It verifies nothing.
//
// Text with a byte order mark may be in UTF-16.
func ParseChain(text []byte) (Chain, error) {
	if len(text) > maxChainText {
		return Chain{}, fmt.Errorf("a token is at most %d KiB", maxChainSize>>10)
	}
	compact := strings.Trim(strings.Join(strings.Fields(string(asUTF8(text))), ""), "\"'`")
	if compact == "" || compact == "[]" {
		return Chain{}, errors.New("the token is empty")
	}
	links, isArray := strictjson.Strings([]byte(compact))
	if !isArray {
		links = strings.Split(compact, separator)
	}
	return chainOf(links)
}

func chainOf(links []string) (Chain, error) {
	for i, link := range links {
		if _, err := splitJWS(link); err != nil {
			return Chain{}, fmt.Errorf("not a token: link %d: %w", i, err)
		}
		links[i] = strings.Clone(link) // or one that is cached would keep all the text alive
	}
	return Chain{links}, nil
}

// asUTF8 undoes a byte order mark and UTF-16, which Windows shells write.
func asUTF8(text []byte) []byte {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return text
	}
	return decoded
}

// String returns the links, root first, joined by "~".
func (c Chain) String() string { return strings.Join(c.links, separator) }

// ID returns the id of the last link, or "" if there is none.
func (c Chain) ID() string {
	if len(c.links) == 0 {
		return ""
	}
	j, err := splitJWS(c.links[len(c.links)-1])
	if err != nil {
		return ""
	}
	hash := j.hash()
	return hex.EncodeToString(hash[:])
}

// UntrustedLinks returns what the chain claims, for display. It checks that
// each link follows from the one before, but not who signed the root, nor time,
// nor revocation: anyone can make a chain that passes.
func (c Chain) UntrustedLinks() ([]Link, error) {
	links, err := c.walkUntrusted()
	return exported(links), err
}

// walkUntrusted takes the root on trust, whoever signed it.
func (c Chain) walkUntrusted() ([]*link, error) {
	return c.walk(func(parent *link, j jws) (*link, error) {
		if parent == nil {
			return readRoot(j, func(header) ([]Anchor, error) { return nil, nil })
		}
		return readChild(parent, j)
	})
}

// walk does steps 1 and 2, and then has read verify each link in turn.
func (c Chain) walk(read func(parent *link, j jws) (*link, error)) ([]*link, error) {
	if err := c.checkSize(); err != nil {
		return nil, err
	}
	parts, err := c.split(nil)
	if err != nil {
		return nil, err
	}
	links := make([]*link, len(parts))
	var parent *link
	for i, j := range parts {
		if parent, err = read(parent, j); err != nil {
			return nil, atLink(i, err)
		}
		links[i] = parent
	}
	return links, nil
}

// split does step 2c. It returns the links after those that are already known.
func (c Chain) split(known []*link) ([]jws, error) {
	seen := map[string]bool{}
	for _, l := range known {
		seen[l.JTI] = true
	}
	parts := make([]jws, 0, min(len(c.links)-len(known), maxDepth+1))
	for i := len(known); i < len(c.links); i++ {
		j, err := splitJWS(c.links[i])
		if err != nil {
			return nil, atLink(i, invalid("2c", "%v", err))
		}
		jti, ok := j.jti()
		if !ok {
			return nil, atLink(i, invalid("2c", `it has no string "jti"`))
		}
		if seen[jti] {
			return nil, atLink(i, invalid("2c", `its "jti" is that of an earlier link`))
		}
		seen[jti] = true
		parts = append(parts, j)
	}
	return parts, nil
}

func (c Chain) checkSize() error {
	if len(c.links) == 0 {
		return invalid("1", "the chain is empty")
	}
	total := 0
	for i, text := range c.links {
		total += len(text)
		if len(text) > maxLinkSize {
			return atLink(i, invalid("2a", "it is larger than the limit of %d KiB", maxLinkSize>>10))
		}
	}
	if total > maxChainSize {
		return errChainSize()
	}
	return nil
}

func errChainSize() error {
	return invalid("2b", "the chain is larger than the limit of %d KiB", maxChainSize>>10)
}

func (c Chain) extended(link string) Chain { return Chain{append(slices.Clip(c.links), link)} }
