package audit_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// The holder of a log's key can sign any record, but cannot make a token allow it.
func ExampleVerify() {
	state := must(os.MkdirTemp("", "audit"))
	defer func() { _ = os.RemoveAll(state) }()
	dir, issuer := filepath.Join(state, "log"), delegation.GenerateKey()

	l := must(provenance.Open(dir, provenance.Config{KeyDir: filepath.Join(state, "keys")}))
	must(l.Commit(provenance.Record{Kind: provenance.KindIntent, Tool: "send_email", Decision: provenance.Allowed}))
	must(0, l.Close())

	trusted := audit.Config{Key: l.PublicKey(), Anchors: []delegation.Anchor{issuer.Anchor()}}
	result, _ := audit.Verify(context.Background(), dir, trusted)
	for _, f := range result.Replay.Failures {
		fmt.Printf("%q: %s\n", f.Tool, f.Reason)
	}
	// Output: "send_email": the log does not hold its token
}
