package delegation

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
)

func TestCacheIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	var c linkCache
	padding := strings.Repeat("a", maxLinkSize)
	linkOf := func(i int) *link { return &link{Link: Link{JWS: (fmt.Sprint(i) + padding)[:maxLinkSize]}} }
	root, child := linkOf(-1), linkOf(-2)
	c.add(nil, root)
	c.add(root, child)
	for i := range 1000 {
		c.add(nil, linkOf(i))
		held, known := len(c.links.Values())*maxLinkSize, c.known([]string{root.JWS, child.JWS})
		if held > 2*cacheSize || !slices.Equal(known, []*link{root, child}) {
			t.Fatalf("after %d links it holds %d bytes, or has lost the ones in use", i, held)
		}
	}
}

func TestKnownLinksAreRefusedAsNewOnesAre(t *testing.T) {
	issuer, holder := GenerateKey(), GenerateKey()
	newChain := func() []string {
		root, err := Issue(issuer, holder.Public(), Terms{})
		chain, childErr := Attenuate(root, holder, GenerateKey().Public(), Terms{TTL: time.Hour})
		if err != nil || childErr != nil {
			t.Fatal(err, childErr)
		}
		return chain.links
	}
	a, b := newChain(), newChain()
	for name, c := range map[string]struct {
		links   []string
		later   time.Duration
		trusted *Key
		step    string
	}{
		"under another parent": {[]string{a[0], b[1]}, 0, issuer, "4q"},
		"as a root":            {a[1:], 0, issuer, "3b"},
		"twice":                {[]string{a[0], a[1], a[1]}, 0, issuer, "2c"},
		"expired":              {a, 2 * time.Hour, issuer, "4i"},
		"no longer trusted":    {a, 0, GenerateKey(), "3b"},
	} {
		for _, known := range [][][]string{nil, {a, b}} {
			now := time.Now()
			v, err := NewVerifier(Config{Anchors: []Anchor{issuer.Anchor()}, Now: func() time.Time { return now }})
			for _, links := range known {
				_, verifyErr := v.Links(Chain{links})
				err = errors.Join(err, verifyErr)
			}
			if err := errors.Join(err, v.SetAnchors([]Anchor{c.trusted.Anchor()})); err != nil {
				t.Fatal(err)
			}
			now = now.Add(c.later)
			_, err = v.Links(Chain{c.links})
			if invalid, ok := errors.AsType[*InvalidError](err); !ok || invalid.Step != c.step {
				t.Errorf("%s, with %d chains known: got %v, want step %s", name, len(known), err, c.step)
			}
		}
	}
}

// No verifier would make this grant: it stands for a fault in subsumption.
func TestALinkWiderThanItsParentWidensNothing(t *testing.T) {
	reading := func(id, root string, exceptions ...capability.Exception) *link {
		set, err := capability.NewPathSet([]string{root}, exceptions...)
		scope, scopeErr := capability.Effects{Read: set}.Scope(nil)
		if err != nil || scopeErr != nil {
			t.Fatal(err, scopeErr)
		}
		return &link{Link: Link{ID: id, Scope: scope}}
	}
	g := new(Verifier).newGrant(Chain{}, []*link{reading("root", "/work/", capability.Exception{Base: "/", Pattern: "*.pem"}), reading("leaf", "/")})
	for range 32 {
		for path, want := range map[string]bool{"/work/a": true, "/work/a.pem": false, "/etc/a": false} {
			err := g.CheckEffect(capability.Effect{Kind: capability.EffectRead, Target: path})
			if d, denied := errors.AsType[*capability.Denial](err); denied == want || denied && d.Link != "root" {
				t.Fatalf("%s: %v", path, err)
			}
		}
	}
}
