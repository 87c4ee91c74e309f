package main

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/keyfile"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
)

// maxLogText is above any key, checkpoint or proof.
const maxLogText = 1 << 20

func addLogKeyFlag(cmd *cobra.Command) {
	cmd.Flags().String("log-key", "", "trust the log's public key in `FILE`, and no key in the state folder")
}

// logKey returns the key to check a log with. It never comes from that log.
func logKey(cmd *cobra.Command) (string, error) {
	if err := refuseEmpty(cmd, "log-key"); err != nil {
		return "", err
	}
	if flag := cmd.Flag("log-key"); flag != nil && flag.Changed {
		return readLogText(flag.Value.String())
	}
	state, err := home.Find("")
	if err != nil {
		return "", err
	}
	key, err := provenance.PublicKey(state.Keys())
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf(`%s holds no key for a log; `+
			`pass --log-key with what "writlet log key" prints for the log's owner`, state)
	}
	return key, err
}

// readLogText refuses an empty file, which would turn a check off.
func readLogText(name string) (string, error) {
	data, err := keyfile.ReadAtMost(fileOrStdin(name), maxLogText)
	if err == nil && strings.TrimSpace(string(data)) == "" {
		err = fmt.Errorf("%s is empty", name)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n"), err
}

// trustFlags say what to check a log against.
type trustFlags struct {
	checkpoint, trust string
	approvers         []string
}

func addTrustFlags(cmd *cobra.Command) *trustFlags {
	t := new(trustFlags)
	addLogKeyFlag(cmd)
	addArchiveFlag(cmd)
	cmd.Flags().StringVar(&t.checkpoint, "checkpoint", "", "require the log to extend the checkpoint in `FILE`")
	cmd.Flags().StringVar(&t.trust, "trust", "", "also trust the issuers in `FILE`")
	cmd.Flags().StringArrayVar(&t.approvers, "approver", nil,
		"also trust approvals by the public key in `FILE`; may be repeated")
	return t
}

func (t *trustFlags) config(cmd *cobra.Command) (c audit.Config, err error) {
	if err := refuseEmpty(cmd, "checkpoint", "trust"); err != nil {
		return c, err
	}
	if c.Key, err = logKey(cmd); err != nil {
		return c, err
	}
	if c.Archive, err = archiveDir(cmd); err != nil {
		return c, err
	}
	if t.checkpoint != "" {
		if c.Checkpoint, err = readLogText(t.checkpoint); err != nil {
			return c, err
		}
	}
	if t.trust != "" {
		if c.Anchors, err = keyfile.ReadAnchors(t.trust); err != nil {
			return c, err
		}
	}
	for _, file := range t.approvers {
		key, err := keyfile.ReadPublic(file)
		if err != nil {
			return c, err
		}
		c.Approvers = append(c.Approvers, key)
	}
	if !cmd.Flag("log-key").Changed {
		err = trustLocalKeys(&c)
	}
	return c, err
}

// trustLocalKeys adds the keys that the state folder has or had, and makes none.
func trustLocalKeys(c *audit.Config) error {
	state, err := home.Find("")
	if err != nil {
		return err
	}
	issuers, err := state.Issuers()
	if err != nil {
		return err
	}
	approvers, err := state.Approvers()
	c.Anchors = append(c.Anchors, issuers...)
	for _, a := range approvers {
		c.Approvers = append(c.Approvers, a.Key)
	}
	return err
}
