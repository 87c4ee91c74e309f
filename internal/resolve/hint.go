package resolve

import (
	"slices"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/pathglob"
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

// Unprotecting returns a function that has the hint for a path also lift that path's default
// protection. A token carries none that lies outside its grants, so it cannot tell that the grant
// it lacks would bring one. The function is for root tokens, and looks at the machine once.
func Unprotecting(workspace string) func(*capability.Denial) {
	openTo := func(toChange bool) func() (capability.PathSet, error) {
		return sync.OnceValues(func() (capability.PathSet, error) {
			r, err := New(workspace)
			if err != nil {
				return capability.PathSet{}, err
			}
			return r.Unprotected(nil, toChange)
		})
	}
	readable, changeable := openTo(false), openTo(true)
	return func(d *capability.Denial) {
		hint := d.Hint()
		if hint == nil || len(hint.Unprotect) > 0 {
			return
		}
		roots, find := slices.Concat(hint.Write, hint.Edit), changeable
		if roots == nil {
			roots, find = hint.Read, readable
		}
		if roots == nil {
			return
		}
		// After an error no token can be issued either.
		if open, err := find(); err == nil && !open.Contains(d.Target, slices.Contains(roots, d.Target+"/")) {
			d.Rule += "; it is also protected by default"
			hint.Unprotect = []string{pathglob.Escape(d.Target)}
		}
	}
}
