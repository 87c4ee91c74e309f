package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

// An issuer gives each call a token of its own. 7.77 goes 64 times into a tenant's daily sum.
type issuer struct {
	name     string
	key      *delegation.Key
	verifier *delegation.Verifier
}

const refundsADay, mailsAnHour = 64, 40

func newIssuer(store delegation.Store, name string, key *delegation.Key) (issuer, error) {
	anchors := []delegation.Anchor{{Issuer: cmp.Or(name, key.Anchor().Issuer), Key: key.Public()}}
	verifier, err := delegation.NewVerifier(delegation.Config{Anchors: anchors, Store: store})
	return issuer{name, key, verifier}, err
}

func (i issuer) call(ctx context.Context, tenant, tool string) error {
	scope, err := capability.NewScope(map[string]capability.Args{"refund": capability.AnyArgs(), "mail": capability.AnyArgs()})
	if err != nil {
		return err
	}
	grant, err := i.verifier.Issue(ctx, i.key, delegation.Terms{
		Issuer: i.name, Scope: scope, Identity: capability.Identity{Claims: map[string]string{"tenant": tenant}},
		Limits: capability.Limits{Quotas: []capability.Quota{
			{Tool: "refund", Sum: "amount", Max: 500, Per: 24 * time.Hour, By: "tenant"},
			{Tool: "mail", Max: mailsAnHour, Per: time.Hour, By: "tenant"},
		}},
	})
	if err != nil {
		return err
	}
	call, err := capability.ParseCall(tool, []byte(`{"amount": 7.77}`))
	if err == nil {
		_, err = grant.Spend(ctx, delegation.Cost{Call: call})
	}
	return err
}

// refundAll has 64 goroutines each call both tools for one tenant, until refused.
func refundAll(ctx context.Context, store delegation.Store, jwk []byte) error {
	key, err := delegation.ParseKey(jwk)
	if err != nil {
		return err
	}
	i, err := newIssuer(store, "", key)
	if err != nil {
		return err
	}
	fmt.Println("ready")
	if _, err := io.ReadAll(os.Stdin); err != nil { // the signal to start
		return err
	}
	passed := map[string]*atomic.Int64{"refund": {}, "mail": {}}
	failures := make([]error, 64)
	var wg sync.WaitGroup
	for n := range failures {
		wg.Go(func() {
			for tool, count := range passed {
				err := i.call(ctx, "acme", tool)
				for ; err == nil && count.Add(1) < 1000; err = i.call(ctx, "acme", tool) {
					time.Sleep(time.Millisecond) // so that every process gets some
				}
				if !errors.Is(err, delegation.ErrExhausted) {
					failures[n] = errors.Join(failures[n], err)
				}
			}
		})
	}
	wg.Wait()
	fmt.Println(passed["refund"].Load(), passed["mail"].Load())
	return errors.Join(failures...)
}

func sharedQuotas(t *testing.T, store delegation.Store, place string) {
	key := delegation.GenerateKey()
	jwk, err := key.JWK()
	must(t, err)
	var children []child
	for range 4 {
		children = append(children, start(t, job{Task: "refund", Place: place, Anchor: key.Anchor(), Key: jwk}))
	}
	for _, c := range children {
		c.line(t)
	}
	for _, c := range children {
		must(t, c.in.Close())
	}
	var refunds, mails int
	for _, c := range children {
		var itsRefunds, itsMails int
		_, err := fmt.Sscan(c.line(t), &itsRefunds, &itsMails)
		must(t, errors.Join(err, c.Wait()))
		refunds, mails = refunds+itsRefunds, mails+itsMails
	}
	if refunds != refundsADay || mails != mailsAnHour {
		t.Errorf("%d refunds and %d mails passed, want %d and %d", refunds, mails, refundsADay, mailsAnHour)
	}
	own, err := newIssuer(store, "", delegation.GenerateKey())
	must(t, err)
	if err := own.call(t.Context(), "acme", "refund"); !errors.Is(err, delegation.ErrExhausted) {
		t.Errorf("under a new key: %v", err)
	}
	other, err := newIssuer(store, "https://other.example.com", delegation.GenerateKey())
	must(t, err)
	must(t, errors.Join(own.call(t.Context(), "globex", "refund"), own.call(t.Context(), "globex", "mail")))
	must(t, other.call(t.Context(), "acme", "refund"))
}
