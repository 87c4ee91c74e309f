package provenance_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/writlet/writlet/provenance"
)

func Example() {
	state, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(state)) }()
	ctx, dir := context.Background(), filepath.Join(state, "log")

	// The intent is on disk before the email is sent.
	l, err := provenance.Open(dir, provenance.Config{KeyDir: filepath.Join(state, "keys")})
	check(err)
	intent, err := l.Commit(provenance.Record{
		Kind: provenance.KindIntent, Tool: "send_email", Decision: provenance.Allowed,
		Args: []byte(`{"to": "ops@example.com", "body": "The build is fixed."}`), Sensitive: []string{"body"},
	})
	check(err)
	_, err = l.Append(provenance.Record{Kind: provenance.KindResult, Cause: intent})
	check(err)
	check(l.Close())

	// Anyone with the public key can check the log, or one record without it.
	report, err := provenance.Verify(ctx, dir, provenance.VerifyConfig{Key: l.PublicKey()})
	check(err)
	fmt.Println(report.Size, "records verified")

	proof, err := provenance.Prove(ctx, dir, l.PublicKey(), intent)
	check(err)
	r, err := provenance.CheckProof(proof, l.PublicKey())
	check(err)
	fmt.Println("proved", r.Tool, string(r.Args))

	for r, err := range provenance.Read(ctx, dir, provenance.Filter{Tool: "send_email"}) {
		check(err)
		fmt.Println(r.Index, r.Kind, r.State)
	}
	// Output:
	// 2 records verified
	// proved send_email {"to":"ops@example.com"}
	// 0 intent sealed
	// 1 result sealed
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
