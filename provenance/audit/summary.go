package audit

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// Summary says in plain sentences what was shown, and what was not. The lines
// are safe to print.
func (r *Result) Summary() []string {
	var lines []string
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if r.Replay != nil && r.Replay.Failed > 0 {
		say("FAILED: the log's %s are as they were signed, but not every call was allowed by a trusted token.",
			count(r.Size-r.From, "record"))
	} else {
		say("verified %s under %s.", count(r.Size-r.From, "record"), count(r.Checkpoints, "signed checkpoint"))
	}
	if r.From > 0 {
		say("Not checked: the first %s, archived or from before the time given.", count(r.From, "record"))
	}
	if p := r.Replay; p == nil {
		say("Calls were not replayed against their tokens, as no issuer is trusted.")
	} else {
		say("Replayed %s: %s verified, %s partial, %s failed.", count(p.Verified+p.Partial+p.Failed, "allowed call"),
			number(p.Verified), number(p.Partial), number(p.Failed))
		for _, gap := range slices.Sorted(maps.Keys(p.Gaps)) {
			say("  partial (%s): %s", number(p.Gaps[gap]), gap)
		}
		for _, f := range p.Failures {
			say("  failed: %s", f)
		}
		if more := p.Failed - int64(len(p.Failures)); more > 0 {
			say("  and %s more", number(more))
		}
	}
	if r.Recovered+r.Torn > 0 {
		say("A crash left %s and %s. They have not changed since, but nobody vouches for what they say.",
			count(r.Recovered, "recovered record"), count(r.Torn, "torn line"))
	}
	if r.Unsealed > 0 && r.FirstUnsealed != nil {
		say("Not verified: %s at the end, from %s. "+
			"No checkpoint signs them yet: a writer is running or crashed, or someone added them.",
			count(r.Unsealed, "unsealed line"), text(r.FirstUnsealed.String()))
	}
	if r.Kept {
		say("The log extends the kept checkpoint, so nothing that it covers was cut or rewritten.")
	} else {
		say("No kept checkpoint was given, so a log that was cut short, " +
			"or rewritten by the holder of its key, would pass too.")
	}
	return lines
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// number groups the digits of a count.
func number(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
