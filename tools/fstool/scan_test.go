package fstool

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

func readEntry(e Entry) (string, error) {
	r, err := e.Open()
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(r)
	return string(data), errors.Join(err, r.Close())
}

// gather reads all that it can beneath e.
func (x *fixture) gather(e Entry, into map[string]string) {
	name, _ := filepath.Rel(x.ws, e.Path())
	if data, err := readEntry(e); err == nil {
		into[filepath.ToSlash(name)] = data
	}
	entries, _ := e.List()
	for _, e := range entries {
		x.gather(e, into)
	}
}

func TestScanReadsOnlyWhatIsGranted(t *testing.T) {
	x := setUp(t, map[string]string{
		"a": "alpha", "src/b": "beta", "src/.env": secret, "prod/c": secret, "../outside/d": secret, "notes": "-> src/.env", "out": "-> ../outside",
	})
	ctx := x.Context(capability.Read("."), capability.Deny("prod"), capability.Budget(capability.Calls, 1))
	for _, name := range []string{"prod", "notes", "out", ".."} {
		if err := x.Scan(ctx, name, func(Entry) error { t.Errorf("%s was scanned", name); return nil }); !errors.Is(err, capability.ErrDenied) {
			t.Errorf("%s: %v", name, err)
		}
	}
	found := map[string]string{}
	must(t, x.Scan(ctx, ".", func(top Entry) error { x.gather(top, found); return nil }))
	same(t, found, map[string]string{"a": "alpha", "src/b": "beta"})
	// Other systems, and stages, have no quick way.
	x.store, found = struct{ store }{x.store}, map[string]string{}
	logged := x.Records(provenance.Filter{Decision: provenance.Allowed})
	must(t, x.Scan(x.Context(capability.Read("src")), "src", func(top Entry) error { x.gather(top, found); return nil }))
	same(t, found, map[string]string{"src/b": "beta"})
	if len(logged) != 1 || logged[0].Effects[0].Size != 9 {
		t.Errorf("logged %+v", logged)
	}
}

func TestScanFollowsNoLinkThatIsSwappedIn(t *testing.T) {
	x := setUp(t, map[string]string{"a": "alpha", "src/b": "beta", "../outside/b": secret})
	found := map[string]string{}
	must(t, x.Scan(x.Context(capability.Read(".")), ".", func(top Entry) error {
		entries, err := top.List()
		must(t, err)
		beneath, err := entries[1].List()
		must(t, errors.Join(err, os.Remove(x.path("a")), os.RemoveAll(x.path("src"))))
		x.plant(map[string]string{"a": "-> ../outside/b", "src": "-> ../outside"})
		for _, e := range append(entries, beneath...) {
			x.gather(e, found)
		}
		return nil
	}))
	same(t, found, map[string]string{})
}

func TestScanEndsWithItsCallAndItsToken(t *testing.T) {
	x := setUp(t, map[string]string{"a": "alpha"})
	ctx := x.Context(capability.Read("."))
	var kept Entry
	must(t, x.Scan(ctx, "a", func(top Entry) error { kept = top; return nil }))
	for _, e := range []Entry{kept, {}} {
		if data, err := readEntry(e); err == nil {
			t.Errorf("outside a scan, it read %q", data)
		}
	}
	err := x.Scan(ctx, "a", func(Entry) error { return delegation.Revoke(ctx, x.Store, tools.GrantFrom(ctx).ID()) })
	if !errors.Is(err, delegation.ErrRevoked) {
		t.Errorf("revoked during the scan: %v", err)
	}
}
