package delegation

import (
	"context"
	"errors"
	"math/rand/v2"
)

// identityCounter holds a number that tells one store from another. It is no secret.
const identityCounter = "identity"

// StoreID returns the number of the verifier's store, which gets one on first use.
// It is zero for a [MemoryStore], since no later process can be given that.
func (v *Verifier) StoreID(ctx context.Context) (int64, error) {
	if v.isZero() {
		return 0, errNoVerifier
	}
	if _, forgets := v.store.(*MemoryStore); forgets {
		return 0, nil
	}
	for range 2 { // the second turn reads what this or another process stored
		values, err := v.read(ctx, []string{identityCounter})
		if err != nil {
			return 0, err
		}
		if values[0] != 0 {
			return values[0], nil
		}
		// The limit lets only the first of several through.
		id := 1 + rand.Int64N(1<<53-1)
		if _, err := v.store.Add(ctx, []Charge{{Counter: identityCounter, Amount: id, Limit: id}}); err != nil {
			return 0, unreachable(err)
		}
	}
	return 0, unreachable(errors.New("it did not keep a counter"))
}
