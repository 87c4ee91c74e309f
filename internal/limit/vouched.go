package limit

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/writlet/writlet/capability"
)

// KeyURI begins the URI of an issuer that has no name but its key's thumbprint.
const KeyURI = "urn:ietf:params:oauth:jwk-thumbprint:sha-256:"

// nameOf leaves out an issuer's key, so that all such on one store count as one. Otherwise a
// new key would shed labels and totals, and each replica with a key of its own would have its own.
func nameOf(issuer string) string {
	name, _, _ := strings.Cut(issuer, KeyURI)
	return name
}

// Labelled is [Conversation] for its labels, which outlast a key.
func Labelled(rootID, issuer string, id capability.Identity) string {
	return Conversation(rootID, nameOf(issuer), id)
}

// Conversation names, in a store, the conversation that a root is a part of.
func Conversation(rootID, issuer string, id capability.Identity) string {
	owner := []string{rootID}
	if id.Conversation != "" {
		owner = []string{issuer, id.Conversation}
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", owner)))
}

// VouchedPrefix begins the counters of vouched values, and has their format's version.
const VouchedPrefix = "vouched1:"

// Vouched returns the counter that is above zero once each value is vouched for in a conversation.
func Vouched(conversation string, values []capability.Value) []string {
	counters := make([]string, len(values))
	for i, v := range values {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %q", conversation, v))
		counters[i] = fmt.Sprintf("%s%s:%x", VouchedPrefix, conversation, sum[:16])
	}
	return counters
}

// Given tells a call what was read from the counters of its doubts.
func Given(call capability.Call, doubts []capability.Value, counts []int64) capability.Call {
	vouched := map[capability.Value]bool{}
	for i, n := range counts {
		vouched[doubts[i]] = n > 0
	}
	return call.Given(func(v capability.Value) bool { return vouched[v] })
}
