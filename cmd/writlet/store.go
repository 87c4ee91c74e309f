package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/delegation"
)

type closableStore interface {
	delegation.Store
	io.Closer
}

type tmpStore struct{ *delegation.MemoryStore }

func (tmpStore) Close() error { return nil }

// openStore opens the store that --store names, or the one in the state folder.
func openStore(*cobra.Command) (closableStore, error) {
	return tmpStore{new(delegation.MemoryStore)}, nil
}
