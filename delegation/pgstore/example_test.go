package pgstore_test

import (
	"context"
	"log"
	"os"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/delegation/pgstore"
)

// Revoking a key stops its tokens on every machine that uses the database.
func Example() {
	ctx := context.Background()
	store, err := pgstore.Open(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close() //nolint:errcheck // it always returns nil

	leaked := delegation.GenerateKey()
	if err := delegation.Revoke(ctx, store, leaked.Public().ID()); err != nil {
		log.Print(err)
	}
}
