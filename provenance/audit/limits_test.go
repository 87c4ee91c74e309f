package audit

import (
	"strconv"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
)

func TestHowManyTotalsAReplayRemembers(t *testing.T) {
	const kept = 128 << 10
	var link delegation.Link
	link.Limits.Quotas = []capability.Quota{{Tool: "refund", Max: 1}}
	c := &chain{links: []delegation.Link{link}}
	for since, isCaught := range map[int]bool{kept: true, kept + 1: false} {
		p := emptyReplayer(nil)
		call := func() error {
			var v verdict
			p.checkQuotas(&v, c, &provenance.Record{Tool: "refund", Time: time.Now()}, new(openCall), false)
			return v.err
		}
		others := func(prefix string, count int) {
			for n := range count {
				p.totals.Put(prefix+strconv.Itoa(n), nil, 1)
			}
		}
		others("before", kept-1) // the last of a generation is forgotten soonest
		if err := call(); err != nil {
			t.Fatal(err)
		}
		others("since", since)
		if err := call(); (err != nil) != isCaught {
			t.Errorf("after %d other totals, a call past its quota gives %v", since, err)
		}
	}
}
