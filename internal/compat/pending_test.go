package compat

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
)

var generatePending = flag.String("generate-pending", "", "write a new fixture of pending revocations, with this name")

func TestGeneratePending(t *testing.T) {
	if *generatePending == "" {
		t.Skip("it runs only with -generate-pending")
	}
	version := filepath.Join("pending", *generatePending)
	if _, err := os.Lstat(filepath.Join("testdata", version)); err == nil {
		t.Fatal("a fixture is never changed")
	}
	f, issuer := fixture(testenv.Dir(t)), delegation.GenerateKey()
	store, lock := must(delegation.OpenFolderStore(f.path("store"))), flock.New(f.path("store/lock"))
	check(t, lock.Lock())
	for _, name := range []string{"link", "key", "spared"} {
		holder := delegation.GenerateKey()
		chain := must(delegation.Issue(issuer, holder.Public(), delegation.Terms{}))
		testenv.Write(t, string(f), map[string]string{
			name + ".token": chain.String(), name + ".jwk": string(must(holder.JWK())),
		})
		if id, ok := map[string]string{"link": chain.ID(), "key": holder.Public().ID()}[name]; ok {
			check(t, delegation.Revoke(t.Context(), store, id))
		}
	}
	check(t, os.Remove(f.path("store/reserve")))
	testenv.Write(t, string(f), map[string]string{
		"issuer.jwk": string(must(issuer.JWK())), "made": time.Now().UTC().Add(time.Second).Format(time.RFC3339),
	})
	keep(t, f, version)
	check(t, lock.Close())
}

func TestPendingRevocationsHold(t *testing.T) {
	for _, version := range must(os.ReadDir("testdata/pending")) {
		f := restore(t, filepath.Join("pending", version.Name()), "", testenv.Dir(t))
		f.after(t, 0, func(t *testing.T, f fixture) {
			for range 2 { // as files, and then from the journal
				verifier := must(delegation.NewVerifier(delegation.Config{
					Anchors: []delegation.Anchor{f.key("issuer").Anchor()},
					Store:   must(delegation.OpenFolderStore(f.path("store"))),
				}))
				for name, want := range map[string]error{
					"link": delegation.ErrRevoked, "key": delegation.ErrRevoked, "spared": nil,
				} {
					if _, err := verifier.Hold(t.Context(), f.chain(name), f.key(name)); !errors.Is(err, want) {
						t.Errorf("%s: got %v", name, err)
					}
				}
				left := must(filepath.Glob(f.path("store/revoked-*")))
				same(t, "the files that are left", strings.Join(left, " "), "")
			}
		})
	}
}
