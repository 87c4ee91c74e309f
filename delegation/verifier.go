package delegation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// Config sets up a [Verifier].
type Config struct {
	// Anchors are the issuers to trust. There must be at least one.
	Anchors []Anchor
	// Audience is this verifier's name. Without one, a chain or proof that names
	// any audience is refused.
	Audience string
	// Store holds revocations, budgets and used proofs. Nil means a new
	// [MemoryStore], which other processes do not see and a restart forgets.
	Store Store
	// Now tells the time. Nil means [time.Now].
	Now func() time.Time
}

// A Verifier turns chains into grants. It is safe for concurrent use.
//
// It remembers up to 8 MiB of the links that it has verified, and does not parse them or check
// their signatures again. It still checks their times, their anchor and revocation. The steps that
// an [InvalidError] names are those of the draft's section 8:
//
//   - 1, 2: the chain is not empty; a link size, b chain size, c encoding and distinct jti.
//   - 3, the root: a header, b signature and JSON, c depth, d no parent, e-h times, i ceiling, j
//     jti, k issuer, l holder, m details, n constraints and limits.
//   - 4, each child: a header, b signature, b1-b5 claims, c issuer, d-g and m depths, h-l times, n
//     details, o constraints and limits, p1 tools, p2 argument names, p3 optional arguments, p4
//     subsumption, q par_hash.
//   - 6: b tool and arguments, c audiences.
//   - 7, the proof: a header, b signature, c claims and link, d audience, e tool, f arguments, g
//     time, h nonce, i not used before.
//
// Steps 4f, 5 and 6a cannot fail once the earlier ones pass. A link's times are checked against the
// clock after its other claims, and the proof's signature before step 6, so input with several
// faults may be refused at another step than the draft's first. Revocation is checked just before
// 7i, so a refused call does not use up its proof.
//
// testdata/vectors.json has a presentation for each step but 2a, 2b, 7h and 7i, which the tests
// build.
type Verifier struct {
	audience string
	store    Store
	now      func() time.Time
	anchors  atomic.Pointer[[]Anchor]
	cache    linkCache
}

// NewVerifier returns a verifier that trusts the configured anchors.
func NewVerifier(c Config) (*Verifier, error) {
	v := &Verifier{audience: c.Audience, store: c.Store, now: c.Now}
	if v.store == nil {
		v.store = new(MemoryStore)
	}
	if v.now == nil {
		v.now = time.Now
	}
	if err := v.SetAnchors(c.Anchors); err != nil {
		return nil, err
	}
	return v, nil
}

var errNoVerifier = errors.New("there is no verifier; make one with NewVerifier")

func (v *Verifier) isZero() bool { return v == nil || v.store == nil }

// SetAnchors replaces the trusted issuers while the verifier is in use. Grants
// that rest on an anchor no longer listed stop. To rotate a key, list both, and
// drop the old one once its tokens are out of use. A grant that is tied to one stops with it.
func (v *Verifier) SetAnchors(anchors []Anchor) error {
	if v.isZero() {
		return errNoVerifier
	}
	if len(anchors) == 0 {
		return errors.New("a verifier needs at least one trust anchor")
	}
	for i, a := range anchors {
		if err := a.check(); err != nil {
			return fmt.Errorf("anchor %d: %w", i+1, err)
		}
	}
	v.anchors.Store(new(slices.Clone(anchors)))
	revocations.Add(1)
	return nil
}

// Hold verifies a chain whose holder's key is in this process. Calls under the
// grant cost no signature, and it can delegate.
func (v *Verifier) Hold(ctx context.Context, chain Chain, key *Key) (*Grant, error) {
	links, err := v.verifyChain(chain)
	if err != nil {
		return nil, err
	}
	return v.hold(ctx, chain, links, key)
}

func (v *Verifier) hold(ctx context.Context, chain Chain, links []*link, key *Key) (*Grant, error) {
	if err := v.checkAudience(links); err != nil {
		return nil, err
	}
	if err := links[len(links)-1].checkHolder(key); err != nil {
		return nil, err
	}
	g := v.newGrant(chain, links)
	g.key = key
	if err := g.Err(ctx); err != nil {
		return nil, err
	}
	return g, nil
}

// Links verifies a chain up to an anchor, as of now, and returns its links. That
// confers nothing: no holder has shown its key, and neither revocation nor the
// audience is looked at.
func (v *Verifier) Links(chain Chain) ([]Link, error) {
	links, err := v.verifyChain(chain)
	return exported(links), err
}

// Store returns the verifier's store.
func (v *Verifier) Store() Store { return v.store }

// Made reports whether g is one of v's grants.
func (v *Verifier) Made(g *Grant) bool { return v != nil && g != nil && g.verifier == v }

// verifyChain does steps 1 to 5.
func (v *Verifier) verifyChain(chain Chain) ([]*link, error) {
	if v.isZero() {
		return nil, denied("", errNoVerifier)
	}
	if err := chain.checkSize(); err != nil {
		return nil, err
	}
	now := v.now()
	anchors := *v.anchors.Load()
	links := v.cache.known(chain.links)
	if len(links) > 0 && !slices.ContainsFunc(anchors, links[0].anchor.same) {
		links = nil // the cached root rests on an anchor that has been dropped
	}
	unread, err := chain.split(links)
	if err != nil {
		return nil, err
	}
	for i, l := range links {
		if err := l.checkTime(now); err != nil {
			return nil, atLink(i, err)
		}
	}
	for _, j := range unread {
		var parent *link
		if len(links) > 0 {
			parent = links[len(links)-1]
		}
		l, err := readLink(parent, j, anchors)
		if err == nil {
			v.cache.add(parent, l)
			err = l.checkTime(now)
		}
		if err != nil {
			return nil, atLink(len(links), err)
		}
		links = append(links, l)
	}
	return links, nil
}

// readLink verifies a child of parent or, if that is nil, a root.
func readLink(parent *link, j jws, anchors []Anchor) (*link, error) {
	if parent != nil {
		return readChild(parent, j)
	}
	return readRoot(j, func(h header) ([]Anchor, error) { return signersOf(j, h, anchors) })
}

// signersOf returns the anchors whose key signed j. One key may have several names.
func signersOf(j jws, h header, anchors []Anchor) ([]Anchor, error) {
	if !slices.ContainsFunc(anchors, func(a Anchor) bool { return a.Key.alg == h.alg }) {
		return nil, invalid("3a", "no trusted issuer uses algorithm %s", h.alg)
	}
	var signers []Anchor
	for _, a := range anchors {
		if a.Key.alg == h.alg && j.signedBy(a.Key) {
			signers = append(signers, a)
		}
	}
	if len(signers) == 0 {
		return nil, invalid("3b", "its signature is not that of a trusted issuer")
	}
	return signers, nil
}

func (v *Verifier) checkAudience(links []*link) error {
	for i, l := range links {
		if l.Audience != nil && (v.audience == "" || !slices.Contains(l.Audience, v.audience)) {
			return atLink(i, invalid("6c", "it is meant for another audience than %q", v.audience))
		}
	}
	return nil
}
