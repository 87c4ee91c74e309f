package tools

import (
	"context"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/hostpath"
	"github.com/writlet/writlet/internal/private"
)

// privateGuard holds the methods that only the packages beneath this one may call.
type privateGuard struct{ Of *Guard }

type hatch = private.Hatch[privateGuard]

var _ = Guard{hatch: hatch{}}

// Hides reports whether a folder, named by its real path, is out of every
// token's reach.
func (p privateGuard) Hides(folder string) bool {
	return p.Of.reserve.readable.Covers(hostpath.ToToken(folder)) == capability.None
}

// StoreID tells the guard's store of revocations from any other. See the verifier's.
func (p privateGuard) StoreID(ctx context.Context) (int64, error) {
	return private.Of(p.Of.verifier).StoreID(ctx)
}

// SpeltWorkspace returns the absolute workspace with its links left in.
func (p privateGuard) SpeltWorkspace() string { return p.Of.spelt }
