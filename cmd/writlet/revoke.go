package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/keyfile"
	"github.com/writlet/writlet/provenance"
)

// linkIDLength is that of a SHA-256 digest in hex.
const linkIDLength = 64

func newRevoke() *cobra.Command {
	return &cobra.Command{
		Use: "revoke FILE|ID", Args: arguments(1, 1),
		Short: "Revoke a token's last link and all below it, or a key",
		Long: `Revoke a token's last link and all below it, or all that a key holds or has signed.
Give a token or key file, or a whole id as "token inspect" prints it, after "--" if it
begins with a dash. This cannot be undone.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := revocationID(args[0])
			if err != nil {
				return err
			}
			store, release, err := openStore(cmd)
			if err != nil {
				return err
			}
			defer release()
			if err := delegation.Revoke(cmd.Context(), store, id); err != nil {
				return err
			}
			kind := "key"
			if len(id) == linkIDLength {
				kind = "link"
			}
			fmt.Fprintln(cmd.OutOrStdout(), "revoked", kind, id)
			err = logRevocation(id)
			if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) { // the revocation stands
				cmd.PrintErrln("writlet:", printableLines(err.Error()))
				return nil
			}
			return err
		},
	}
}

func revocationID(arg string) (string, error) {
	data, err := keyfile.ReadAtMost(arg, maxPresentation)
	if errors.Is(err, fs.ErrNotExist) {
		// Revoking in a store of no consequence tells whether it is an id.
		if err := delegation.Revoke(context.Background(), new(delegation.MemoryStore), arg); err != nil {
			return "", fmt.Errorf("there is no such file, and %w", err)
		}
		return arg, nil
	} else if err != nil {
		return "", err
	}
	if key, err := delegation.ParsePublicKey(data); err == nil {
		return key.ID(), nil
	}
	if key, err := delegation.ParseKey(data); err == nil {
		return key.Public().ID(), nil
	}
	chain, err := delegation.ParseChain(data)
	if err == nil {
		// A damaged copy has another id, and revoking that would only seem to work.
		_, err = chain.UntrustedLinks()
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", arg, err)
	}
	return chain.ID(), nil
}

func logRevocation(id string) error {
	dir, err := makeStateDir()
	if err != nil {
		return err
	}
	log, err := provenance.Open(dir.Log(), provenance.Config{KeyDir: dir.Keys()})
	if err != nil {
		return fmt.Errorf("it is revoked, but that cannot be logged: %w", err)
	}
	_, err = log.Append(provenance.Record{Kind: provenance.KindNote, Tool: "revoked", Reason: id})
	return errors.Join(err, log.Close())
}
