package delegation

import (
	"errors"
	"fmt"

	"github.com/writlet/writlet/capability"
)

// Why authority that was once good has stopped. Each is the cause of a
// [capability.Denial] or an [InvalidError].
var (
	ErrExpired   = errors.New("the token has expired")
	ErrRevoked   = errors.New("the token has been revoked")
	ErrEnded     = errors.New("the delegation has ended")
	ErrExhausted = errors.New("a budget is used up")
)

// ErrNeedsApproval says that a call would take a total past the part that is free of approval.
var ErrNeedsApproval = errors.New("the total calls for an approval")

// An InvalidError says why a chain or proof does not verify. It matches
// [capability.ErrDenied].
type InvalidError struct {
	// Step is the check that failed, as the draft's section 8 numbers it, such as "4b".
	Step string
	// Depth is the place in the chain of the link that failed, from 0, or -1.
	Depth int
	Err   error
	// Grant is set if the holder really signed this call, and the token does not allow it. It
	// has been ended, and serves only to say who was refused.
	Grant *Grant
}

func (e *InvalidError) Error() string {
	if e.Depth < 0 {
		return fmt.Sprintf("%v (step %s)", e.Err, e.Step)
	}
	return fmt.Sprintf("link %d: %v (step %s)", e.Depth, e.Err, e.Step)
}

// Is reports whether target is [capability.ErrDenied].
func (e *InvalidError) Is(target error) bool { return target == capability.ErrDenied }

// Unwrap returns the cause.
func (e *InvalidError) Unwrap() error { return e.Err }

func invalid(step, format string, args ...any) error {
	return &InvalidError{Step: step, Depth: -1, Err: fmt.Errorf(format, args...)}
}

func atLink(depth int, err error) error {
	if e, ok := errors.AsType[*InvalidError](err); ok {
		e.Depth = depth
	}
	return err
}

// denied reports a cause that no grant would remove. linkID may be "".
func denied(linkID string, cause error) error {
	return &capability.Denial{Code: codeOf(cause), Rule: cause.Error(), Link: linkID, Err: cause}
}

var (
	errNoToken     = errors.New("there is no token")
	errUnreachable = errors.New("the store of revocations and budgets cannot be reached")
	errUnapproved  = errors.New("the approval is not good")
)

func codeOf(cause error) capability.Code {
	switch {
	case errors.Is(cause, ErrExpired):
		return capability.CodeExpired
	case errors.Is(cause, ErrRevoked):
		return capability.CodeRevoked
	case errors.Is(cause, ErrEnded):
		return capability.CodeEnded
	case errors.Is(cause, ErrExhausted):
		return capability.CodeExhausted
	case errors.Is(cause, errUnreachable):
		return capability.CodeUnavailable
	case errors.Is(cause, errUnapproved), errors.Is(cause, ErrNeedsApproval):
		return capability.CodeUnapproved
	case errors.Is(cause, errNoToken):
		return capability.CodeNoToken
	}
	return capability.CodeInvalidToken
}
