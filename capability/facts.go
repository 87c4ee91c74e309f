package capability

import (
	"fmt"
	"slices"
	"strings"
)

// Facts are what the host has found to be so of a file effect. An [Exception] may
// yield to them. No argument of a call can state one.
type Facts uint8

// The facts.
const (
	// FactMade says that the protected name is in a folder that a confined command made.
	FactMade Facts = 1 << iota
	// FactKnown says that the file holds nothing of the user's that the token cannot read elsewhere.
	FactKnown
	// FactInert says that the change gives git nothing new to run.
	FactInert
)

var factNames = []string{"made", "known", "inert"}

// String returns the names of the facts, with spaces between them.
func (f Facts) String() string {
	var names []string
	for i, name := range factNames {
		if f&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

// MarshalText returns what String does.
func (f Facts) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText reads what String returns.
func (f *Facts) UnmarshalText(text []byte) error {
	var facts Facts
	for name := range strings.FieldsSeq(string(text)) {
		i := slices.Index(factNames, name)
		if i < 0 {
			return fmt.Errorf("unknown fact %.64q", name)
		}
		facts |= 1 << i
	}
	*f = facts
	return nil
}
