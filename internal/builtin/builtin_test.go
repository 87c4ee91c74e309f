package builtin_test

import (
	"slices"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
)

func TestImplied(t *testing.T) {
	all, err := capability.NewPathSet([]string{"/"})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		effects capability.Effects
		want    []string
	}{
		{capability.Effects{Env: []string{"CI"}}, []string{builtin.Permissions, builtin.RequestAccess}},
		{capability.Effects{Write: all}, []string{builtin.Permissions, builtin.RequestAccess, builtin.WriteFile}},
		{capability.Effects{Read: all, Write: all, Delete: all, Programs: []string{"/bin/sh"}, Net: []string{"*"}}, builtin.Names()},
	} {
		if got := builtin.Implied(c.effects); !slices.Equal(got, c.want) {
			t.Errorf("got %v, want %v", got, c.want)
		}
	}
}
