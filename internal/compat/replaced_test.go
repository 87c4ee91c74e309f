package compat

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
)

var generateReplaced = flag.String("generate-replaced", "", "write a new fixture of later links, with this name")

func TestGenerateReplaced(t *testing.T) {
	if *generateReplaced == "" {
		t.Skip("it runs only with -generate-replaced")
	}
	version := filepath.Join("replaced", *generateReplaced)
	if _, err := os.Lstat(filepath.Join("testdata", version)); err == nil {
		t.Fatal("a fixture is never changed")
	}
	f, issuer := fixture(testenv.Dir(t)), delegation.GenerateKey()
	verifier := must(delegation.NewVerifier(delegation.Config{
		Anchors: []delegation.Anchor{issuer.Anchor()}, Store: must(delegation.OpenFolderStore(f.path("store"))),
	}))
	first := must(verifier.Issue(t.Context(), issuer, delegation.Terms{}))
	later := must(verifier.Issue(t.Context(), issuer, delegation.Terms{}))
	check(t, first.NoteLater(t.Context(), later))
	check(t, os.Remove(f.path("store/reserve")))
	testenv.Write(t, string(f), map[string]string{
		"first.token": first.Chain().String(), "later.token": later.Chain().String(),
		"issuer.jwk": string(must(issuer.JWK())), "made": time.Now().UTC().Add(time.Second).Format(time.RFC3339),
	})
	keep(t, f, version)
}

func TestALaterLinkIsKnownForAsLongAsAStageApplies(t *testing.T) {
	for _, version := range must(os.ReadDir("testdata/replaced")) {
		f := restore(t, filepath.Join("replaced", version.Name()), "", testenv.Dir(t))
		f.after(t, 30*24*time.Hour, func(t *testing.T, f fixture) {
			store := must(delegation.OpenFolderStore(f.path("store")))
			verifier := must(delegation.NewVerifier(delegation.Config{
				Anchors: []delegation.Anchor{f.key("issuer").Anchor()}, Store: store,
			}))
			first := must(verifier.Recall(t.Context(), f.chain("first")))
			check(t, delegation.Revoke(t.Context(), store, f.chain("later").ID()))
			if err := first.Err(t.Context()); !errors.Is(err, delegation.ErrRevoked) {
				t.Errorf("got %v", err)
			}
		})
	}
}
