package limit

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/writlet/writlet/capability"
)

// steps is how many windows begin within the length of one.
const steps = 20

// A Window is a counter of all that is charged in a stretch of time.
type Window struct {
	Counter string
	Ends    time.Time
}

// Windows returns those that hold a moment, oldest first. Each is one step longer than per, so
// any stretch of that length lies wholly in one. A charge to all of them at once, each with the
// same limit, is then a sliding limit that needs nothing of a store but counters.
func Windows(name string, per time.Duration, at time.Time) []Window {
	step := int64((per + steps - 1) / steps)
	windows := make([]Window, steps+1)
	for i := range windows {
		last := at.UnixNano()/step + int64(i)
		windows[i] = Window{fmt.Sprintf("%s:%x", name, last), time.Unix(0, (last+1)*step)}
	}
	return windows
}

// Total names the total that a quota of a link counts in. It is a digest, since the
// names in it are of any length.
func Total(q capability.Quota, linkID, issuer string, id capability.Identity) string {
	owner := []string{linkID}
	if q.By != "" {
		owner = []string{nameOf(issuer), q.By, id.Claim(q.By)}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %d", owner, q.Tool, q.Sum, q.Per))
	return fmt.Sprintf("quota:%x", sum[:16])
}
