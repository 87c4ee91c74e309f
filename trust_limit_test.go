package writlet_test

import (
	"strings"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/delegation"
)

func TestTheLargestKeySet(t *testing.T) {
	var site publisher
	site.publish(delegation.GenerateKey())
	keys := *site.keys.Load()
	c := shopConfig(t, "tools: {refund: any}")
	c.KeySets = []writlet.KeySet{{Issuer: issuerName, URL: issuerName + "/keys", Transport: &site}}
	site.keys.Store(new(strings.Repeat(" ", mib-len(keys)) + keys))
	s := openShop(t, c)
	site.keys.Store(new(" " + *site.keys.Load()))
	failsWith(t, s.RefreshKeys(t.Context()), "1 MiB")
}
