package delegation

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/internal/strictjson"
)

const (
	// profileName is the claim that holds a link's limits and identity, and the critical
	// header that makes a verifier which would ignore them refuse the link.
	profileName    = "writlet"
	profileVersion = 1
	// purposeClaim restricts nothing, so other verifiers may ignore it.
	purposeClaim = "writlet_purpose"
)

type profileClaim struct {
	Version   int                        `json:"v"`
	Budgets   map[capability.Meter]int64 `json:"budgets,omitempty"`
	Ask       []string                   `json:"ask,omitempty"`
	TimeoutMS int64                      `json:"timeout_ms,omitzero"`
	Pins      map[string]string          `json:"tool_pins,omitempty"`
	Subject   string                     `json:"sub,omitempty"`
	Claims    map[string]string          `json:"claims,omitempty"`
	Quotas    []quotaClaim               `json:"quotas,omitempty"`
	AskUnless []capability.Condition     `json:"ask_unless,omitempty"`
}

type quotaClaim struct {
	Tool     string   `json:"tool"`
	Sum      string   `json:"sum,omitempty"`
	Max      *float64 `json:"max"`
	AskAbove float64  `json:"ask_above,omitzero"`
	Seconds  int32    `json:"per_s,omitzero"`
	By       string   `json:"by,omitempty"`
}

// limits are those that bind. What Writlet signs is resolved already, but a link
// that has "write_file" for the built-in must hold too.
func (l *link) limits() capability.Limits { return limit.Resolve(l.Limits, l.Scope) }

// encodeProfile returns nil if there is nothing to say, which leaves the link one
// that any verifier of the draft accepts.
func encodeProfile(l capability.Limits, id capability.Identity) *profileClaim {
	if l.IsZero() && id.IsZero() {
		return nil
	}
	claim := &profileClaim{
		Version: profileVersion,
		Budgets: l.Budgets,
		Ask:     l.Ask,
		Pins:    l.Pins,
		Subject: id.Subject,
		Claims:  id.Claims,

		AskUnless: l.AskUnless,
	}
	for _, q := range l.Quotas {
		claim.Quotas = append(claim.Quotas,
			quotaClaim{q.Tool, q.Sum, &q.Max, q.AskAbove, int32(q.Per / time.Second), q.By})
	}
	if l.Timeout > 0 {
		claim.TimeoutMS = max(1, l.Timeout.Milliseconds())
	}
	return claim
}

// readProfile sets the limits of l and, if it is a root, its identity.
func (l *link) readProfile(data strictjson.Value) error {
	m, err := strictjson.Object(data)
	if err != nil {
		return fmt.Errorf("the %q claim: %w", profileName, err)
	}
	if v, _ := strictjson.Integer(m["v"]); v != profileVersion {
		return fmt.Errorf("the %q claim has a version that this one cannot read; upgrade Writlet", profileName)
	}
	var claim profileClaim
	// Constraints may hold a null, which no other member may.
	if conditions := m.Take("ask_unless"); conditions != nil {
		if err := json.Unmarshal(conditions, &claim.AskUnless); err != nil || claim.AskUnless == nil {
			return errors.Join(errors.New(`"ask_unless" must be an array of conditions`), err)
		}
		if data, err = json.Marshal(m); err != nil {
			return err
		}
	}
	const maxTimeoutMS = math.MaxInt64 / int64(time.Millisecond) // what a Duration can hold
	if !strictjson.Decode(data, &claim) || claim.TimeoutMS < 0 || claim.TimeoutMS > maxTimeoutMS {
		return fmt.Errorf("the %q claim has a member that is malformed, or that only a later Writlet knows",
			profileName)
	}
	if l.Depth == 0 {
		l.Identity = capability.Identity{Subject: claim.Subject, Claims: claim.Claims}
	} else if m["sub"] != nil || m["claims"] != nil {
		return errors.New("only a root can have a subject or claims")
	}
	l.Limits = capability.Limits{
		Budgets: claim.Budgets,
		Ask:     claim.Ask,
		Timeout: time.Duration(claim.TimeoutMS) * time.Millisecond,
		Pins:    claim.Pins,

		AskUnless: claim.AskUnless,
	}
	for _, q := range claim.Quotas {
		if q.Max == nil {
			return errors.New(`a quota needs a "max"`)
		}
		l.Limits.Quotas = append(l.Limits.Quotas, capability.Quota{
			Tool: q.Tool, Sum: q.Sum, Max: *q.Max, AskAbove: q.AskAbove, Per: time.Duration(q.Seconds) * time.Second, By: q.By,
		})
	}
	return cmp.Or(l.Identity.Err(), l.Limits.Err(), l.Limits.CheckClaims(l.Identity))
}
