package delegation_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

func actingFor(subject string, claims ...string) delegation.Terms {
	terms := anyCall
	terms.Identity = capability.Identity{Subject: subject, Claims: map[string]string{}}
	for i := 0; i < len(claims); i += 2 {
		terms.Identity.Claims[claims[i]] = claims[i+1]
	}
	return terms
}

func TestEveryLinkHasTheRootsIdentity(t *testing.T) {
	terms := actingFor("user-17", "tenant", "acme")
	h := newHost(t, terms)
	child := must(h.root.Delegate(t.Context(), anyCall))
	restated := must(child.Delegate(t.Context(), terms))
	proven := must(h.verifier.Verify(t.Context(), must(restated.Prove(t.Context(), theCall)), theCall))

	child.Identity().Claims["tenant"] = "globex"
	child.Links()[0].Identity.Claims["tenant"] = "globex"
	for _, g := range []*delegation.Grant{h.root, child, restated, proven} {
		links := must(g.Chain().UntrustedLinks())
		for _, got := range []capability.Identity{g.Identity(), links[len(links)-1].Identity} {
			if diff := cmp.Diff(terms.Identity, got); diff != "" {
				t.Errorf("at depth %d: %s", len(links)-1, diff)
			}
		}
	}
}

func TestAChildCannotChangeTheIdentity(t *testing.T) {
	for _, root := range []delegation.Terms{anyCall, actingFor("user-17", "tenant", "acme")} {
		h := newHost(t, root)
		for _, terms := range []delegation.Terms{
			actingFor("user-18"), actingFor("", "tenant", "globex"), actingFor("", "role", "admin"),
			actingFor("", "role", ""),
		} {
			if _, err := h.root.Delegate(t.Context(), terms); !errors.Is(err, capability.ErrDenied) {
				t.Errorf("%v under %v: %v", terms.Identity, root.Identity, err)
			}
		}
	}
}

func TestAnIdentityIsChecked(t *testing.T) {
	key := delegation.GenerateKey()
	for want, terms := range map[string]delegation.Terms{
		`claim "tenant" is empty`:    actingFor("u", "tenant", ""),
		"give it as the subject":     actingFor("", "subject", "u"),
		`"a b" cannot name a claim`:  actingFor("", "a b", "c"),
		"no control character":       actingFor("u\n"),
		"must be UTF-8":              actingFor("", "tenant", "\xff"),
		"longer than the limit of 2": actingFor(strings.Repeat("u", 257)),
	} {
		if _, err := delegation.Issue(key, key.Public(), terms); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
