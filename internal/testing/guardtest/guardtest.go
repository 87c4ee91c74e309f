// Package guardtest sets up a real guard, token and log on scratch folders.
package guardtest

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// A Host is what a program that embeds Writlet has.
type Host struct {
	Guard    *tools.Guard
	Verifier *delegation.Verifier
	Store    delegation.Store
	Issuer   *delegation.Key
	Log      *provenance.Log
	// State holds the log and its keys. It is hidden from every token.
	State string

	t testing.TB
}

// New returns a host for a workspace. Each of adjust may change the guard's
// configuration before it is used.
func New(t testing.TB, workspace string, adjust ...func(*tools.Config)) *Host {
	t.Helper()
	h := &Host{Store: new(delegation.MemoryStore), Issuer: delegation.GenerateKey(), State: testenv.Dir(t), t: t}
	var err error
	h.Verifier, err = delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{h.Issuer.Anchor()},
		Store: h.Store})
	h.must(err)
	h.Log, err = provenance.Open(h.LogDir(), provenance.Config{KeyDir: filepath.Join(h.State, "keys")})
	h.must(err)
	t.Cleanup(func() { h.must(h.Log.Close()) })
	config := tools.Config{Verifier: h.Verifier, Log: h.Log, Workspace: workspace, Hidden: []string{h.State}}
	config.StateDir = h.State
	for _, f := range adjust {
		f(&config)
	}
	h.Guard, err = tools.NewGuard(config)
	h.must(err)
	return h
}

// LogDir returns the log's folder.
func (h *Host) LogDir() string { return filepath.Join(h.State, "log") }

// Issue signs a root token for the requests, and returns it with its holder's key.
func (h *Host) Issue(requests ...capability.Request) (delegation.Chain, *delegation.Key) {
	h.t.Helper()
	request, err := capability.Merge(requests...)
	h.must(err)
	scope, err := policy.Resolve(request, h.Guard.Workspace())
	h.must(err)
	key := delegation.GenerateKey()
	chain, err := delegation.Issue(h.Issuer, key.Public(),
		delegation.Terms{Scope: scope, Limits: request.Limits, TTL: request.TTL})
	h.must(err)
	return chain, key
}

// Context returns a context that carries a new root token for the requests. The
// token's authority ends with the test.
func (h *Host) Context(requests ...capability.Request) context.Context {
	h.t.Helper()
	chain, key := h.Issue(requests...)
	ctx, done, err := h.Guard.Hold(h.t.Context(), chain, key)
	h.must(err)
	h.t.Cleanup(done)
	return ctx
}

// Records returns what has been logged that the filter matches.
func (h *Host) Records(filter provenance.Filter) []provenance.Record {
	h.t.Helper()
	var records []provenance.Record
	for r, err := range provenance.Read(context.Background(), h.LogDir(), filter) {
		h.must(err)
		records = append(records, r)
	}
	return records
}

func (h *Host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}
