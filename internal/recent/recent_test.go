package recent_test

import (
	"testing"

	"github.com/writlet/writlet/internal/recent"
)

func TestMapIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	const weight, inUse = 10, -1
	m := recent.Map[int, bool]{Limit: 10 * weight}
	m.Put(inUse, true, weight)
	for i := range 1000 {
		m.Put(i, true, weight)
		_, hasUsed := m.Get(inUse)
		_, hasLast := m.Get(max(0, i-1))
		held := len(m.Values())
		if !hasUsed || !hasLast || held > 20 || m.Forgot() != (held < i+2) {
			t.Fatalf("after %d entries it holds %d: %+v", i, held, m)
		}
	}
}
