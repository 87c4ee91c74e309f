package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/delegation/pgstore"
	"github.com/writlet/writlet/internal/home"
)

// openStore opens the store that --store names, or the one in the state folder.
func openStore(cmd *cobra.Command) (store delegation.Store, release func(), err error) {
	if cmd.Flag("store").Changed {
		return openPostgres(cmd.Context(), globalFlag(cmd, "store"))
	}
	dir, err := makeStateDir()
	if err != nil {
		return nil, nil, err
	}
	store, err = delegation.OpenFolderStore(dir.Store())
	return store, func() {}, err
}

// makeStateDir returns the state folder, for a command that writes there without a host.
func makeStateDir() (home.Dir, error) {
	dir, err := home.Find("")
	if err != nil {
		return "", err
	}
	return dir, dir.Make()
}

func openPostgres(ctx context.Context, url string) (delegation.Store, func(), error) {
	// An unset shell variable must not fall back on whatever server is the default.
	if !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return nil, nil, errors.New("--store must be a postgres:// URL")
	}
	store, err := pgstore.Open(ctx, url)
	if err != nil {
		return nil, nil, err
	}
	return store, func() { _ = store.Close() }, nil
}
