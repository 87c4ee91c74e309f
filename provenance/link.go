package provenance

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/writlet/writlet/internal/recent"
)

const (
	maxLink   = 64 << 10
	maxAnchor = 16 << 10
	// linksKept bounds how many written links a Log remembers, at twice this.
	linksKept = 8192
)

// AppendLink writes a token's link, as [Log.Append] would, unless this Log
// remembers writing it to the present segment. Call it before logging the link's
// first use, parents first. A link may appear again, from another process or much later.
func (l *Log) AppendLink(link Link) error {
	key := sha256.Sum256([]byte(link.ID + "\x00" + link.JWS))
	// The lock is held while writing, so that racing callers write a link once.
	l.links.mu.Lock()
	defer l.links.mu.Unlock()
	if index, ok := l.links.written.Get(key); ok {
		// Catching up tells whether another process has begun a segment, and perhaps archived the link.
		if err := l.withWriter(func(*writer) error { return nil }); err != nil {
			return fmt.Errorf("write to the log: %w", err)
		}
		if index >= l.Segment() {
			return nil
		}
	}
	if err := link.prepare(); err != nil {
		return fmt.Errorf("cannot log the link %.64q: %w", link.ID, err)
	}
	r := &Record{Kind: KindLink, Token: link.ID, Link: &link}
	if _, err := l.write(r, false); err != nil {
		return err
	}
	l.links.written.Put(key, r.Index, 1)
	return nil
}

// Segment returns the index that begins the segment last written to. A caller that appends
// its links again when this changes spares readers of recent records the older segments.
func (l *Log) Segment() int64 { return l.w.entered.Load() }

func (link *Link) prepare() error {
	switch {
	case link.ID == "" || link.JWS == "":
		return errors.New("it needs an ID and a JWS")
	case len(link.JWS) > maxLink:
		return fmt.Errorf("its JWS is over the limit of %d bytes", maxLink)
	case strings.ContainsFunc(link.JWS, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }):
		return errors.New("its JWS is not in compact form")
	}
	if len(link.Anchor) == 0 {
		link.Anchor = nil
	} else {
		anchor, ok := compact(link.Anchor)
		link.Anchor = escapeControls(anchor)
		if !ok || len(link.Anchor) > maxAnchor {
			return fmt.Errorf("its anchor is not JSON of at most %d bytes", maxAnchor)
		}
	}
	link.ID = clip(link.ID, maxName)
	link.Parent = clip(link.Parent, maxName)
	link.Purpose = clip(link.Purpose, maxText)
	return nil
}

// A linkSet remembers recent links by digest. An id would not do: whoever
// signs a link chooses its id.
type linkSet struct {
	mu      sync.Mutex
	written recent.Map[[sha256.Size]byte, int64] // the index of each
}

// InPlaceOf returns the id of a link if r is the note that its token took that one's place, or else "".
func (r *Record) InPlaceOf() string {
	if r.Kind != KindNote || r.Token == "" || r.Tool != "delegation.widened" && r.Tool != "token.replaced" {
		return ""
	}
	return strings.TrimPrefix(r.Reason, "in place of link ")
}
