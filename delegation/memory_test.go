package delegation

import (
	"fmt"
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
