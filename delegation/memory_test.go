package delegation

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestMemoryStoreDropsWhatHasExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s MemoryStore
		for i := range 1000 {
			if _, err := s.Add(t.Context(), []Charge{{Counter: fmt.Sprint(i), Amount: 1, Limit: 1, Keep: 10 * time.Second}}); err != nil {
				t.Fatal(err)
			}
			if time.Sleep(time.Second); len(s.counters) > 30 {
				t.Fatalf("%d counters are held for 10 that matter", len(s.counters))
			}
		}
	})
}

func TestCacheIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	var c linkCache
	l := &link{Link: Link{JWS: strings.Repeat("a", maxLinkSize)}}
	c.put(cacheKey{}, l)
	for i := range 1000 {
		c.put(sha256.Sum256(fmt.Append(nil, i)), l)
		if held := (len(c.young) + len(c.older)) * maxLinkSize; held > 2*generationSize || c.get(cacheKey{}) != l {
			t.Fatalf("after %d links it holds %d bytes, or has lost the one in use", i, held)
		}
	}
}
