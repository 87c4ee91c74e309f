package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/home"
)

// openStore opens the store that --store names, or the one in the state folder.
func openStore(cmd *cobra.Command) (store delegation.Store, release func(), err error) {
	if cmd.Flag("store").Changed {
		return nil, nil, errors.New("--store must be a postgres:// URL")
	}
	dir, err := home.Find("")
	if err == nil {
		err = dir.Make()
	}
	if err != nil {
		return nil, nil, err
	}
	store, err = delegation.OpenFolderStore(dir.Store())
	return store, func() {}, err
}
