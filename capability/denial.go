package capability

import (
	"errors"
	"fmt"
	"strings"
)

// ErrDenied is what every refusal matches, through [errors.Is].
var ErrDenied = errors.New("denied")

// A Denial says what was refused, by which rule, and what would have passed.
type Denial struct {
	// Name is the tool or effect, as people see it. It is empty when the token
	// as a whole is refused.
	Name string
	// Target is the path, program, request or variable of an effect.
	Target string
	// Rule is why. It holds no argument's value.
	Rule string
	// Link is the id of the link whose scope or terms refused, if one did.
	Link string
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
