package delegation

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// recheckEvery is how long a grant relies on the store's last answer, and so
	// about how late it learns of a revocation by another process.
	recheckEvery = 250 * time.Millisecond
	// retention is how long a link's budgets outlast the link. Changes that it
	// staged can be applied for that long.
	retention = 30 * 24 * time.Hour

	revokedPrefix = "revoked:"
)

// revocations counts the revocations and changes of anchor made in this process,
// so that every grant here sees them at once and not at its next recheck.
var revocations atomic.Uint64

// Revoke ends the authority of a link and all below it, for every verifier that
// uses the store: at once in this process, and within a second in others.
//
// The id is a [Link.ID], or a [PublicKey.ID] to revoke all that a key
// holds or has signed. A revocation cannot be undone.
func Revoke(ctx context.Context, store Store, id string) error {
	if store == nil {
		return errors.New("a revocation needs the store that the verifiers use")
	}
	if !isID(id) {
		return fmt.Errorf("%.80q is neither a link's id, of 64 hex digits, nor a key's, of 43 characters", id)
	}
	if isLinkID(id) {
		id = strings.ToLower(id)
	}
	defer revocations.Add(1)
	_, err := store.Add(ctx, revocation(revokedPrefix+id))
	return err
}

func isLinkID(id string) bool {
	hash, err := hex.DecodeString(id)
	return err == nil && len(hash) == sha256.Size
}

// isID reports whether id is a link's or a key's.
func isID(id string) bool {
	hash, ok := decodeSegment(id)
	return ok && len(hash) == sha256.Size || isLinkID(id)
}

// revocation is kept for ever, since any time to drop it would rest on a clock that may be wrong.
func revocation(counter string) []Charge {
	return []Charge{{Counter: counter, Amount: 1, Limit: math.MaxInt64}}
}

// isRevocation reports whether the charges are just what [Revoke] makes.
func isRevocation(charges []Charge) bool {
	id, ok := strings.CutPrefix(charges[0].Counter, revokedPrefix)
	return ok && isID(id) && slices.Equal(charges, revocation(charges[0].Counter))
}

// A revocationCheck is a finding that nothing in a chain had been revoked.
type revocationCheck struct {
	revocations uint64
	at          time.Time // by the monotonic clock, whatever the verifier's says
}

// covers reports whether c, which may be nil, can stand in for a later check.
func (c *revocationCheck) covers(later revocationCheck) bool {
	return c != nil && c.revocations == later.revocations && later.at.Sub(c.at) < recheckEvery
}

// checkRevoked asks a store once for all of its grants, since a task may have held many.
func checkRevoked(ctx context.Context, grants []*Grant, check revocationCheck) error {
	if len(grants) == 0 {
		return nil
	}
	verifier := grants[0].verifier
	var names []string
	var asked, others []*Grant
	for _, g := range grants {
		if g.verifier != verifier {
			others = append(others, g)
			continue
		}
		root := g.links[0]
		if !slices.ContainsFunc(*verifier.anchors.Load(), root.anchor.same) {
			return denied(root.ID, fmt.Errorf("%w: its issuer is no longer trusted", ErrRevoked))
		}
		asked = append(asked, g)
		names = g.appendRevocable(names)
	}
	values, err := verifier.read(ctx, names)
	if err != nil {
		return err
	}
	passed := check // a copy, so that check stays off the heap when nothing is due
	for _, g := range asked {
		// The issuer's key is first, so links are at odd places and keys at even ones.
		own := 1 + 2*len(g.links)
		count := own + len(g.later)
		switch i := slices.IndexFunc(values[:count], func(v int64) bool { return v != 0 }); {
		case i < 0:
			g.lastCheck.Store(&passed)
		case i >= own:
			return denied(g.ID(), fmt.Errorf("%w, with %s, which its task held later", ErrRevoked, g.later[i-own]))
		case i%2 == 1:
			return denied(g.links[i/2].ID, ErrRevoked)
		default:
			key := strings.TrimPrefix(names[i], revokedPrefix)
			return denied(g.links[max(0, i/2-1)].ID, fmt.Errorf("%w, with key %s", ErrRevoked, key))
		}
		names, values = names[count:], values[count:]
	}
	return checkRevoked(ctx, others, check)
}

// appendRevocable adds the counters of the revocations that would stop g.
func (g *Grant) appendRevocable(names []string) []string {
	names = append(names, revokedPrefix+g.links[0].anchor.Key.id)
	for _, l := range g.links {
		names = append(names, revokedPrefix+l.ID, revokedPrefix+l.Holder.id)
	}
	for _, id := range g.later {
		names = append(names, revokedPrefix+id)
	}
	return names
}

func (v *Verifier) read(ctx context.Context, names []string) ([]int64, error) {
	values, err := v.store.Read(ctx, names)
	if err == nil && len(values) != len(names) {
		err = errors.New("it gave the wrong number of values")
	}
	if err != nil {
		return nil, unreachable(err)
	}
	return values, nil
}
