package delegation

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/strictjson"
)

const (
	// MaxTTL is the longest that a link can last.
	MaxTTL      = 90 * 24 * time.Hour
	clockSkew   = 30 * time.Second
	detailsType = "attenuating_agent_token"
)

// A Link is one step of a chain.
type Link struct {
	// ID is the SHA-256, in hex, of the link's header and payload. Revocations
	// and budgets go by it and not by JTI, which the signer chooses.
	ID  string
	JTI string
	JWS string

	Issuer   string
	Holder   PublicKey
	Audience []string // nil if the link names none
	Purpose  string   // the signer's words
	// Identity is that of the root, on every link.
	Identity capability.Identity

	IssuedAt, Expires time.Time
	Depth, MaxDepth   int

	Scope  capability.Scope
	Limits capability.Limits
}

// A link has passed every check that does not depend on when it is used.
type link struct {
	Link
	hash   [sha256.Size]byte
	anchor Anchor // of the root
}

// exported copies links, so that no caller can change what the cache shares.
func exported(links []*link) []Link {
	out := make([]Link, len(links))
	for i, l := range links {
		out[i] = l.Link
		out[i].Audience = slices.Clone(l.Audience)
		out[i].Identity.Claims = maps.Clone(l.Identity.Claims)
		out[i].Limits = l.Limits.Intersect(capability.Limits{}) // a deep copy
	}
	return out
}

// A reader takes claims from a payload and keeps the first failure, so that the
// checks below read as the draft's list does.
type reader struct {
	claims strictjson.Members
	err    error
}

func newReader(step string, j jws) *reader {
	claims, err := strictjson.Object(j.payload)
	r := &reader{claims: claims}
	r.try(step, err)
	return r
}

func (r *reader) need(step string, ok bool, problem string) {
	if !ok {
		r.try(step, errors.New(problem))
	}
}

func (r *reader) try(step string, err error) {
	if r.err == nil && err != nil {
		r.err = invalid(step, "%w", err)
	}
}

func (r *reader) text(step, name string) string {
	s, _ := strictjson.String(r.claims[name])
	if s == "" {
		r.try(step, fmt.Errorf("%q must be a string that is not empty", name))
	}
	return s
}

func (r *reader) integer(step, name string) int64 {
	n, ok := strictjson.Integer(r.claims[name])
	if !ok {
		r.try(step, fmt.Errorf("%q must be an integer", name))
	}
	return n
}

func (r *reader) time(step, name string) time.Time { return time.Unix(r.integer(step, name), 0) }

func (r *reader) depth(step, name string) int {
	n := r.integer(step, name)
	if n < 0 {
		r.try(step, fmt.Errorf("%q cannot be negative", name))
	}
	return int(min(n, 1<<20)) // far past any limit, and an int everywhere
}

func (r *reader) holder(step string) PublicKey {
	cnf, _ := strictjson.Object(r.claims["cnf"])
	key, err := ParsePublicKey(cnf["jwk"])
	if err != nil {
		r.try(step, fmt.Errorf(`"cnf.jwk": %w`, err))
	}
	r.need(step, key.alg == algEd25519, "a holder's key must be Ed25519")
	return key
}

// scope reads the one entry of authorization_details that is the draft's.
func (r *reader) scope(shapeStep, constraintStep string) capability.Scope {
	entries, _ := strictjson.Array(r.claims["authorization_details"])
	var found []strictjson.Value
	for _, entry := range entries {
		m, err := strictjson.Object(entry)
		r.need(shapeStep, err == nil, `"authorization_details" must hold objects`)
		if kind, _ := strictjson.String(m["type"]); kind == detailsType {
			found = append(found, m["tools"])
		}
	}
	r.need(shapeStep, len(found) == 1, `"authorization_details" must have exactly one entry of type "`+detailsType+`"`)
	if r.err != nil {
		return capability.Scope{}
	}
	scope, err := capability.ParseScope(found[0])
	if err != nil {
		r.need(shapeStep, isObjectOfObjects(found[0]), `"tools" must be an object of objects`)
		r.try(constraintStep, err)
	}
	return scope
}

func isObjectOfObjects(n strictjson.Value) bool {
	m, err := strictjson.Object(n)
	for _, member := range m {
		if member.Kind() != '{' {
			return false
		}
	}
	return err == nil
}

func (r *reader) audience() []string {
	if r.claims["aud"] == nil {
		return nil
	}
	if one, ok := strictjson.String(r.claims["aud"]); ok {
		return []string{one}
	}
	many, ok := strictjson.Strings(r.claims["aud"])
	r.need("6c", ok, `"aud" must be a string or an array of strings`)
	return many
}

func (r *reader) profile(l *link, h header, step string) {
	if claim := r.claims[profileName]; claim != nil || h.profile {
		r.try(step, l.readProfile(claim))
	}
}

// bindScope gives the scope's claims the values that the root has.
func (r *reader) bindScope(l *link, step string) {
	var err error
	l.Scope, err = l.Scope.Bind(l.Identity)
	r.try(step, err)
}

// finish reads what root and derived links have alike.
func (r *reader) finish(l *link, j jws) (*link, error) {
	l.JWS = j.text
	l.hash = j.hash()
	l.ID = hex.EncodeToString(l.hash[:])
	l.Purpose, _ = strictjson.String(r.claims[purposeClaim])
	l.Audience = r.audience()
	if r.err != nil {
		return nil, r.err
	}
	return l, nil
}

// readRoot does step 3, but for time. signers returns the anchors whose key
// verifies the root, or nil where the caller does not ask who signed it.
func readRoot(j jws, signers func(header) ([]Anchor, error)) (*link, error) {
	h, err := j.readHeader(typeLink)
	if err != nil {
		return nil, invalid("3a", "%w", err)
	}
	anchors, err := signers(h)
	if err != nil {
		return nil, err
	}
	l := new(link)
	r := newReader("3b", j)
	l.IssuedAt = r.time("3b", "iat")
	l.Expires = r.time("3b", "exp")
	r.need("3c", r.depth("3c", "del_depth") == 0, "the first link is not a root")
	r.need("3d", r.claims["par_hash"] == nil, "a root cannot have a parent")
	r.need("3g", l.Expires.After(l.IssuedAt), "it expires no later than it is issued")
	r.need("3h", l.Expires.Sub(l.IssuedAt) <= MaxTTL, "its lifetime is over the limit of 90 days")
	l.MaxDepth = r.depth("3i", "del_max_depth")
	r.need("3i", l.MaxDepth <= maxDepth, "its depth of delegation is over the limit of 8")
	l.JTI = r.text("3j", "jti")
	l.Issuer = r.text("3k", "iss")
	r.need("3k", isURI(l.Issuer), "its issuer is not a URI")
	if anchors != nil {
		i := slices.IndexFunc(anchors, func(a Anchor) bool { return a.Issuer == l.Issuer })
		r.need("3k", i >= 0, "its issuer is not that of the trusted key that signed it")
		l.anchor = anchors[max(i, 0)]
	}
	l.Holder = r.holder("3l")
	l.Scope = r.scope("3m", "3n")
	r.profile(l, h, "3n")
	r.bindScope(l, "3n")
	return r.finish(l, j)
}

// readChild does step 4, but for time. Steps 4f and 5 follow from 4d and 4e.
func readChild(parent *link, j jws) (*link, error) {
	h, err := parent.checkSigned(j, typeLink, "4a", "4b")
	if err != nil {
		return nil, err
	}
	l := &link{anchor: parent.anchor}
	l.Identity = parent.Identity
	r := newReader("4b", j)
	l.JTI = r.text("4b1", "jti")
	l.Holder = r.holder("4b2")
	r.need("4b3", r.claims["authorization_details"].Kind() == '[', `"authorization_details" must be an array`)
	l.Depth = r.depth("4b4", "del_depth")
	l.MaxDepth = r.depth("4b4", "del_max_depth")
	l.Issuer = r.text("4b5", "iss")
	l.IssuedAt = r.time("4b5", "iat")
	l.Expires = r.time("4b5", "exp")
	parentHash := r.text("4b5", "par_hash")
	r.need("4c", l.Issuer == parent.Holder.uri(), "its issuer is not its parent's holder")
	r.need("4d", l.Depth == parent.Depth+1, "its depth is not one more than its parent's")
	r.need("4e", l.Depth <= parent.MaxDepth, "its parent allows no further delegation")
	r.need("4g", l.MaxDepth <= parent.MaxDepth, "it allows deeper delegation than its parent")
	r.need("4h", !l.Expires.After(parent.Expires), "it outlives its parent")
	r.need("4j", !l.IssuedAt.Before(parent.IssuedAt), "it is older than its parent")
	r.need("4l", l.Expires.After(l.IssuedAt), "it expires no later than it is issued")
	r.need("4m", l.Depth <= l.MaxDepth, "it is deeper than its own limit")
	l.Scope = r.scope("4n", "4o")
	r.bindScope(l, "4o")
	if err := parent.Scope.Subsumes(l.Scope); err != nil {
		r.try(wideningStep(parent.Scope, l.Scope), err)
	}
	r.need("4q", parentHash == b64.EncodeToString(parent.hash[:]), "it was made from another parent")
	r.profile(l, h, "4o")
	return r.finish(l, j)
}

// checkSigned checks that the holder of l signed j.
func (l *link) checkSigned(j jws, typ, headerStep, signatureStep string) (header, error) {
	h, err := j.readHeader(typ)
	switch {
	case err != nil:
		return h, invalid(headerStep, "%w", err)
	case h.alg != l.Holder.alg:
		return h, invalid(headerStep, "algorithm %s is not that of the holder's key", h.alg)
	case !j.signedBy(l.Holder):
		return h, invalid(signatureStep, "its signature is not that of the holder of link %d", l.Depth)
	}
	return h, nil
}

func (l *link) checkTime(now time.Time) error {
	expired, early := "4i", "4k"
	if l.Depth == 0 {
		expired, early = "3e", "3f"
	}
	switch {
	case !now.Before(l.Expires):
		return invalid(expired, "%w, at %s", ErrExpired, l.Expires.UTC().Format(time.RFC3339))
	case l.IssuedAt.After(now.Add(clockSkew)):
		return invalid(early, "it is issued in the future; check this machine's clock")
	}
	return nil
}
