package delegation_test

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

// Such a link cannot be signed through the package, but one that was must still verify.
func TestShortNamesInASignedLinkHold(t *testing.T) {
	const tool = "writlet:write_file"
	d := newDraft("short names", 1)
	both(
		scopes(`{"t":{},"`+tool+`":{}}`),
		claim("writlet", object{
			"v": 1, "budgets": object{"calls:write_file": 1, "calls:wrte_file": 0},
			"ask": []string{"write_file", "absent"},
		}),
	)(d)
	issuer := must(delegation.ParsePublicKey(must(json.Marshal(rawJWK(0)))))
	verifier := must(delegation.NewVerifier(delegation.Config{
		Anchors: []delegation.Anchor{{Issuer: rawIssuer, Key: issuer}}, Audience: rawAudience,
		Now: func() time.Time { return time.Unix(rawNow, 0) },
	}))
	grant := must(verifier.Verify(t.Context(), must(json.Marshal(d.sign())), theCall))
	defer grant.End()

	if asks := grant.Limits().Ask; !slices.Contains(asks, tool) {
		t.Errorf("it asks about %q", asks)
	}
	// A log is judged by these, and a call in it may have been made with no approval.
	if asks := grant.Links()[0].Limits.Ask; slices.Contains(asks, tool) {
		t.Errorf("the link is not as it was signed: %q", asks)
	}
	call := delegation.Usage{capability.CallsTo(tool): 1}
	must(grant.Charge(t.Context(), call))
	if _, err := grant.Charge(t.Context(), call); !errors.Is(err, delegation.ErrExhausted) {
		t.Errorf("past the budget: %v", err)
	}
}
