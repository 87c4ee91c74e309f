package capability

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/internal/strictjson"
)

// A Meter is something that a budget counts.
type Meter string

// The meters, besides those of [CallsTo].
const (
	Calls        Meter = "calls"
	FilesDeleted Meter = "files_deleted"
	BytesWritten Meter = "bytes_written"
	BytesSent    Meter = "bytes_sent"
)

const callsToPrefix = string(Calls) + ":"

// CallsTo counts the calls to one tool, named as in [Limits].
func CallsTo(tool string) Meter { return Meter(callsToPrefix + tool) }

// Limits are the restrictions that a scope cannot state. Those of every link
// in a chain bind, so a child need not restate them and cannot shed them.
//
// A name such as "write_file" or "fs.delete" means the built-in tool or the effect,
// unless the link grants another tool of that name. With [Reserved] before it, it
// always does. Signing a limit on a tool or secret that is not granted is an error.
type Limits struct {
	// Budgets are the most that a link and all below it may use between them.
	Budgets map[Meter]int64
	// Ask names the tools and effects that need an approval.
	Ask []string
	// AskUnless has some calls of a tool need one.
	AskUnless []Condition
	// Quotas are rates and running totals.
	Quotas []Quota
	// Timeout is the longest that one command may run. Zero sets no limit.
	Timeout time.Duration
	// Pins give, by a tool's name, the digest that its definition must have behind
	// an MCP proxy: "sha256:" and 64 hex digits. Where two limits disagree, their
	// intersection has "", which no definition matches.
	Pins map[string]string
}

// Err reports a limit that cannot be enforced.
func (l Limits) Err() error {
	for _, meter := range sortedKeys(l.Budgets) {
		known := slices.Contains([]Meter{Calls, FilesDeleted, BytesWritten, BytesSent}, meter)
		if !known && !strings.HasPrefix(string(meter), callsToPrefix) {
			return fmt.Errorf("unknown budget %.64q", meter)
		}
		if n := l.Budgets[meter]; n < 0 || n > strictjson.MaxInteger {
			return fmt.Errorf("budget %.64q must be from 0 to %d", meter, int64(strictjson.MaxInteger))
		}
	}
	for _, tool := range sortedKeys(l.Pins) {
		if err := checkPin(tool, l.Pins[tool]); err != nil {
			return err
		}
	}
	counts := map[string]int{}
	for _, q := range l.Quotas {
		if err := q.err(); err != nil {
			return fmt.Errorf("a quota on %.64q: %w", shortName(q.Tool), err)
		}
		counts[q.Tool]++
		if counts[q.Tool] > maxQuotas {
			return fmt.Errorf("%.64q has more than %d quotas", shortName(q.Tool), maxQuotas)
		}
	}
	for _, c := range l.AskUnless {
		if _, err := c.scope(); err != nil {
			return fmt.Errorf("an ask on %.64q: %w", shortName(c.Tool), err)
		}
	}
	if l.Timeout < 0 {
		return errors.New("a timeout cannot be negative")
	}
	return nil
}

// IsZero reports whether there is no limit.
func (l Limits) IsZero() bool {
	return len(l.Budgets)+len(l.Ask)+len(l.AskUnless)+len(l.Quotas)+len(l.Pins) == 0 && l.Timeout == 0
}

// CheckClaims returns an error if a limit needs a claim that id lacks.
func (l Limits) CheckClaims(id Identity) error {
	names := mapped(l.Quotas, func(q Quota) string { return q.By })
	for _, c := range l.AskUnless {
		s, _ := c.scope() // Err tells of one that is not sound
		names = append(names, s.Claims()...)
	}
	for _, name := range names {
		if name != "" && id.Claim(name) == "" {
			return errNoClaim(name)
		}
	}
	return nil
}

func checkPin(tool, digest string) error {
	if strings.HasPrefix(tool, Reserved) {
		return fmt.Errorf("%.64q is Writlet's own, and takes no pin", shortName(tool))
	}
	digits, ok := strings.CutPrefix(digest, "sha256:")
	if !ok || len(digits) != 64 || strings.Trim(digits, "0123456789abcdef") != "" {
		return fmt.Errorf(`the pin of %.64q must be one digest, "sha256:" and 64 hex digits, `+
			`as "writlet proxy pins" prints it`, tool)
	}
	return nil
}

// Intersect returns the limits that hold when both l and o do.
func (l Limits) Intersect(o Limits) Limits {
	both := Limits{
		Budgets: maps.Clone(l.Budgets),
		Ask:     newValueSet(slices.Concat(l.Ask, o.Ask)),
		Timeout: shorter(l.Timeout, o.Timeout),
		Pins:    maps.Clone(l.Pins),
	}
	for _, q := range slices.Concat(l.Quotas, o.Quotas) {
		if !slices.Contains(both.Quotas, q) {
			both.Quotas = append(both.Quotas, q)
		}
	}
	for _, c := range slices.Concat(l.AskUnless, o.AskUnless) {
		same := func(held Condition) bool { return held.Tool == c.Tool && held.Unless.String() == c.Unless.String() }
		if !slices.ContainsFunc(both.AskUnless, same) {
			both.AskUnless = append(both.AskUnless, Condition{c.Tool, maps.Clone(c.Unless)})
		}
	}
	for meter, n := range o.Budgets {
		if both.Budgets == nil {
			both.Budgets = map[Meter]int64{}
		}
		if held, ok := both.Budgets[meter]; !ok || n < held {
			both.Budgets[meter] = n
		}
	}
	for tool, digest := range o.Pins {
		if both.Pins == nil {
			both.Pins = map[string]string{}
		}
		if held, ok := both.Pins[tool]; ok && held != digest {
			digest = ""
		}
		both.Pins[tool] = digest
	}
	return both
}

// shorter takes zero to mean no limit.
func shorter(a, b time.Duration) time.Duration {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
