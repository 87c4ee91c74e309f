package resolve

import (
	"slices"

	"github.com/writlet/writlet/capability"
)

// Unprotected returns the paths that the default protections, less what unprotect
// lifts, leave open to be read, or to be changed.
func (r *Resolver) Unprotected(unprotect []string, toChange bool) (capability.PathSet, error) {
	denied, readOnly, err := r.Protections(unprotect, toChange)
	if err != nil {
		return capability.PathSet{}, err
	}
	return capability.NewPathSet([]string{"/"}, slices.Concat(denied, readOnly)...)
}

