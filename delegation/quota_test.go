package delegation_test

import (
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

func payTerms(limits capability.Limits) delegation.Terms {
	scope := must(capability.NewScope(map[string]capability.Args{"pay": capability.AnyArgs()}))
	return delegation.Terms{Scope: scope, Limits: limits}
}

func randomLimits(r *rand.Rand) (l capability.Limits) {
	for range r.IntN(3) {
		q := capability.Quota{Tool: "pay", Max: float64(1 + r.IntN(12))}
		q.Per = []time.Duration{0, 7 * time.Second, time.Minute}[r.IntN(3)]
		q.By = []string{"", capability.Subject, "tenant"}[r.IntN(3)]
		if r.IntN(2) == 0 {
			q.Sum, q.AskAbove = "n", float64(r.IntN(int(q.Max)))
		}
		l.Quotas = append(l.Quotas, q)
	}
	if r.IntN(2) == 0 {
		l = l.Intersect(capability.AskUnless("pay", capability.Args{"n": capability.Range(0, r.Float64()*3)}).Limits)
	}
	return l
}

// The oracle keeps every call, and adds up each window in rationals.
func TestNoChildTakesATotalPastItsParentsLimits(t *testing.T) {
	type spent struct {
		at     time.Time
		amount *big.Rat
	}
	var passed, refused, asked int
	for seed := range uint64(150) {
		r, now, issuer := rand.New(rand.NewPCG(seed, 15)), time.Now(), delegation.GenerateKey()
		verifier := must(delegation.NewVerifier(delegation.Config{
			Anchors: []delegation.Anchor{issuer.Anchor()}, Now: func() time.Time { return now },
		}))
		terms := payTerms(randomLimits(r))
		terms.Identity = capability.Identity{Subject: "u", Claims: map[string]string{"tenant": "acme"}}
		grants := []*delegation.Grant{must(verifier.Issue(t.Context(), issuer, terms))}
		for range 5 {
			child, err := grants[r.IntN(len(grants))].Delegate(t.Context(), payTerms(randomLimits(r)))
			if err == nil {
				grants = append(grants, child)
			} else if !errors.Is(err, capability.ErrDenied) {
				t.Fatal(err)
			}
		}
		var history []spent
		for range 120 {
			now = now.Add(time.Duration(r.IntN(2500)) * time.Millisecond)
			text := fmt.Sprintf("%d.%02d", r.IntN(3), r.IntN(100))
			amount, _ := new(big.Rat).SetString(text)
			call, g := must(capability.ParseCall("pay", []byte(`{"n":`+text+`}`))), grants[r.IntN(len(grants))]
			isApproved := false
			for _, c := range g.Limits().AskUnless {
				isApproved = isApproved || c.Asks(call, g.Identity())
			}
			_, err := g.Spend(t.Context(), delegation.Cost{Call: call, IsApproved: isApproved})
			if errors.Is(err, delegation.ErrNeedsApproval) {
				asked, isApproved = asked+1, true
				_, err = g.Spend(t.Context(), delegation.Cost{Call: call, IsApproved: true})
			}
			if errors.Is(err, delegation.ErrExhausted) {
				refused++
				continue
			}
			check(t, err)
			passed++
			history = append(history, spent{now, amount})
			for _, c := range terms.Limits.AskUnless {
				if !isApproved && c.Asks(call, terms.Identity) {
					t.Fatalf("seed %d: %s passed unasked under %v", seed, text, c)
				}
			}
			for _, q := range terms.Limits.Quotas {
				total, most := new(big.Rat), q.Max
				for _, s := range history {
					if q.Sum == "" {
						s.amount = big.NewRat(1, 1)
					}
					if q.Per == 0 || now.Sub(s.at) <= q.Per {
						total.Add(total, s.amount)
					}
				}
				if q.AskAbove != 0 && !isApproved && amount.Sign() > 0 {
					most = q.AskAbove
				}
				if total.Cmp(new(big.Rat).SetFloat64(most)) > 0 {
					t.Fatalf("seed %d: the total is %s under %v", seed, total.FloatString(2), q)
				}
			}
		}
	}
	if min(passed, refused, asked) < 100 {
		t.Errorf("only %d passed, %d were refused and %d asked about", passed, refused, asked)
	}
}

func TestMalformedQuotasAndConditionsAreRefused(t *testing.T) {
	issuer, holder := delegation.GenerateKey(), delegation.GenerateKey().Public()
	for want, q := range map[string]capability.Quota{
		"from 0 to 10^12":   {Tool: "pay", Sum: "n", Max: 1e12 + 1},
		"must be from 0":    {Tool: "pay", Max: -1},
		"must be whole":     {Tool: "pay", Max: 1.5},
		"at most 6":         {Tool: "pay", Sum: "n", Max: 0.0000001},
		"less than max":     {Tool: "pay", Sum: "n", Max: 5, AskAbove: 5},
		"whole seconds":     {Tool: "pay", Max: 1, Per: 1500 * time.Millisecond},
		"to 366d":           {Tool: "pay", Max: 1, Per: 367 * 24 * time.Hour},
		"is not granted":    {Tool: "pays", Max: 1},
		"not on an effect":  {Tool: string(capability.EffectNet), Max: 1},
		`the claim "tenant`: {Tool: "pay", Max: 1, By: "tenant"},
	} {
		says(t, q, errOf(delegation.Issue(issuer, holder, payTerms(capability.Limit(q).Limits))), want)
	}
	var many capability.Limits
	for i := range 9 {
		check(t, errOf(delegation.Issue(issuer, holder, payTerms(many))))
		many.Quotas = append(many.Quotas, capability.Quota{Tool: "pay", Sum: "n", Max: 1e12 - float64(i), Per: 366 * 24 * time.Hour})
	}
	says(t, many, errOf(delegation.Issue(issuer, holder, payTerms(many))), "more than 8")
	for want, unless := range map[string]capability.Args{
		"must name an argument": {}, "token's subject": {"to": capability.Claim(capability.Subject)},
	} {
		says(t, unless, errOf(delegation.Issue(issuer, holder, payTerms(capability.AskUnless("pay", unless).Limits))), want)
	}
	null := capability.AskUnless("pay", capability.Args{"to": must(capability.ParseConstraint(
		[]byte(`{"constraint_type":"exact","value":null}`)))})
	check(t, errOf(delegation.Issue(issuer, holder, payTerms(null.Limits))))
}

func FuzzParseJWKS(f *testing.F) {
	jwk := must(delegation.GenerateKey().Public().MarshalJSON())
	f.Add([]byte(`{"keys":[{"kty":"RSA"},` + string(jwk) + `]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		anchors, err := delegation.ParseJWKS("https://example.com", data)
		if err == nil && len(anchors) > 0 {
			check(t, errOf(delegation.NewVerifier(delegation.Config{Anchors: anchors})))
		}
	})
}
