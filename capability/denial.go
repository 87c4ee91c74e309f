package capability

import (
	"errors"
	"fmt"
	"strings"
)

// ErrDenied is what every refusal matches, through [errors.Is].
var ErrDenied = errors.New("denied")

// A Code is the kind of a refusal, for a program to act on. A denial's wording may
// change from one version to the next, and its code does not.
type Code string

// The codes. A check of your own may give any other.
const (
	CodeNotGranted   Code = "not_granted"   // the token lacks the tool or the effect
	CodeArgument     Code = "argument"      // an argument is refused, missing or malformed
	CodeExhausted    Code = "exhausted"     // a budget, rate or sum is used up
	CodePending      Code = "pending"       // it waits for an answer, and may pass later
	CodeDeclined     Code = "declined"      // a person said no
	CodeUnapproved   Code = "unapproved"    // it needs approval, and none that is good could be had
	CodeNoToken      Code = "no_token"      // the call came with none
	CodeInvalidToken Code = "invalid_token" // the token or proof does not verify
	CodeExpired      Code = "expired"
	CodeRevoked      Code = "revoked"
	CodeEnded        Code = "ended"       // the task is over
	CodeUnavailable  Code = "unavailable" // the store or the log failed
	CodeRefused      Code = "refused"     // any other rule, such as a check of your own
)

// A Denial says what was refused, by which rule, and what would have passed.
type Denial struct {
	// Code is the kind of refusal. A guard never leaves it empty.
	Code Code
	// Name is the tool or effect, as people see it. It is empty when the token
	// as a whole is refused.
	Name string
	// Target is the path, program, request or variable of an effect.
	Target string
	// Arg is the name of the argument that was refused, if one was.
	Arg string
	// Rule is why. It holds no argument's value.
	Rule string
	// Link is the id of the link whose scope or terms refused, if one did.
	Link string
	// Question is the id under which the call waits for an answer, or got one.
	Question string
	// Missing is the narrowest request that, when granted, lets the call pass.
	// It is nil when no grant would help, as with an expired token.
	Missing *Request

	// isExcepted says that a deny or readonly refused it, which outweighs any grant beside it.
	isExcepted bool
	// Err is the cause, when that is not a scope.
	Err error
}

// Error is meant for a model or a person. All that they supplied is quoted.
func (d *Denial) Error() string {
	var b strings.Builder
	b.WriteString("denied: ")
	switch {
	case d.Target != "":
		fmt.Fprintf(&b, "%s %.1024q: ", printable(brief(d.Name)), d.Target)
	case d.Name != "":
		b.WriteString(printable(brief(d.Name)) + ": ")
	}
	b.WriteString(printable(d.Rule))
	if d.Link != "" {
		fmt.Fprintf(&b, " (link %.12s)", d.Link)
	}
	if hint := d.Hint(); hint != nil {
		fmt.Fprintf(&b, "; it would pass with the grant %.2048s", hint)
	}
	return b.String()
}

// Is reports whether target is [ErrDenied].
func (d *Denial) Is(target error) bool { return target == ErrDenied }

// Unwrap returns the cause, if there is one.
func (d *Denial) Unwrap() error { return d.Err }

// Hint returns Missing if adding it to the token's own policy would be enough, and else nil.
func (d *Denial) Hint() *Request {
	if d.isExcepted {
		return nil
	}
	return d.Missing
}
