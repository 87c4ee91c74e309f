package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/keyfile"
)

// A role's key is in ROLE.jwk. The public half of each key that it has had is in a
// trust file, ROLE.ID.json, so that the log still verifies once the key is replaced.
const (
	issuer   = "issuer"
	approver = "approver"
)

// Issuer returns the local issuer's key, which is made on first use.
func (d Dir) Issuer() (*delegation.Key, error) { return d.key(issuer) }

// Approver returns the key that signs this user's approvals, made on first use.
func (d Dir) Approver() (*delegation.Key, error) { return d.key(approver) }

// Issuers returns every local issuer that there has been. They are for checking
// the log: a guard trusts only the present one. It makes nothing.
func (d Dir) Issuers() ([]delegation.Anchor, error) { return d.history(issuer) }

// Approvers is the same for the approver.
func (d Dir) Approvers() ([]delegation.Anchor, error) { return d.history(approver) }

func (d Dir) keyPath(role string) string { return filepath.Join(d.Keys(), role+".jwk") }

func (d Dir) key(role string) (*delegation.Key, error) {
	key, err := keyfile.Read(d.keyPath(role))
	if errors.Is(err, fs.ErrNotExist) {
		key, err = d.makeKey(role)
	}
	if err != nil {
		return nil, err
	}
	public := filepath.Join(d.Keys(), fmt.Sprintf("%s.%s.json", role, key.Public().ID()))
	if _, err := os.Lstat(public); err != nil {
		// The keys may be mounted read-only, and then whoever replaces one must keep its trust file.
		_ = keyfile.CreateAnchor(public, key.Anchor())
	}
	return key, nil
}

func (d Dir) makeKey(role string) (*delegation.Key, error) {
	if err := d.Make(); err != nil {
		return nil, err
	}
	// If another process got there first, its key is the one.
	if err := keyfile.Create(d.keyPath(role), delegation.GenerateKey()); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return keyfile.Read(d.keyPath(role))
}

func (d Dir) history(role string) (anchors []delegation.Anchor, _ error) {
	if key, err := keyfile.Read(d.keyPath(role)); err == nil {
		anchors = append(anchors, key.Anchor())
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	entries, err := os.ReadDir(d.Keys())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		rest, isOfRole := strings.CutPrefix(entry.Name(), role+".")
		if !isOfRole || !strings.HasSuffix(rest, ".json") {
			continue
		}
		listed, err := keyfile.ReadAnchors(filepath.Join(d.Keys(), entry.Name()))
		if err != nil {
			return nil, err
		}
		for _, a := range listed {
			if !slices.ContainsFunc(anchors, func(b delegation.Anchor) bool { return a.Key.ID() == b.Key.ID() }) {
				anchors = append(anchors, a)
			}
		}
	}
	return anchors, nil
}
