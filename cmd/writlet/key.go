package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/keyfile"
)

func newKey() *cobra.Command {
	return group("key", "Make keys, and print their public halves",
		&cobra.Command{
			Use: "new FILE", Short: "Write a private key to a new file, and print the public one",
			Args: arguments(1, 1),
			RunE: func(cmd *cobra.Command, args []string) error {
				key := delegation.GenerateKey()
				err := keyfile.Create(args[0], key)
				if errors.Is(err, fs.ErrExist) {
					return fmt.Errorf("%s exists, and a key never replaces a file; choose another name", args[0])
				} else if err != nil {
					return err
				}
				return printJSON(cmd, key.Public())
			},
		},
		keyPrinter("public", "Print the public half of a key, or of the local issuer's",
			func(cmd *cobra.Command, key *delegation.Key) error { return printJSON(cmd, key.Public()) }),
		keyPrinter("trust", "Print a trust file for the tokens that a key, or the local issuer, signs",
			func(cmd *cobra.Command, key *delegation.Key) error {
				return printJSON(cmd, []delegation.Anchor{key.Anchor()})
			}),
		&cobra.Command{
			Use: "history", Short: "Print a trust file of every local issuer there has been, to verify the log with",
			Args: arguments(0, 0),
			RunE: func(cmd *cobra.Command, _ []string) error {
				dir, err := home.Find("")
				if err != nil {
					return err
				}
				issuers, err := dir.Issuers()
				if err != nil {
					return err
				}
				if len(issuers) == 0 {
					return fmt.Errorf("%s has never had an issuer", dir)
				}
				return printJSON(cmd, issuers)
			},
		},
	)
}

func keyPrinter(name, short string, show func(*cobra.Command, *delegation.Key) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " [FILE]", Short: short, Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := keyOrIssuer(argumentOr(args, 0, ""))
			if err != nil {
				return err
			}
			return show(cmd, key)
		},
	}
}

// keyOrIssuer reads a key file, or the local issuer's key if none is named.
func keyOrIssuer(file string) (*delegation.Key, error) {
	if file != "" {
		return keyfile.Read(file)
	}
	dir, err := home.Find("")
	if err != nil {
		return nil, err
	}
	return dir.Issuer()
}
