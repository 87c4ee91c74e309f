package compat

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools/mcptool"
)

// raise changes the version in the one file that matches, and returns its path.
func (f fixture) raise(t *testing.T, pattern, from, to string) string {
	t.Helper()
	path := must(filepath.Glob(f.path(pattern)))[0]
	check(t, os.WriteFile(path, bytes.Replace(must(os.ReadFile(path)), []byte(from), []byte(to), 1), 0o600))
	return path
}

// Tokens and the database are given a later version in their own packages' tests.
func TestALaterVersionIsRefusedAsSuch(t *testing.T) {
	after(t, 0, func(t *testing.T, f fixture) {
		_, err := policy.Load(f.raise(t, "policy.yaml", "version: 1", "version: 9"))
		says(t, err, "reads version 1")

		_, err = provenance.CheckProof(must(os.ReadFile(f.raise(t, "record.proof", "@v1", "@v9"))), f.trust().Key)
		says(t, err, "tlog-proof@v1")

		_, err = mcptool.ReadPins(filepath.Dir(f.raise(t, "state/pins/*.json", `"version": 1`, `"version": 9`)))
		says(t, err, "upgrade")

		check(t, os.WriteFile(f.path(segment), append(f.read(segment), `{"v":9,"of":"another shape"}`+"\n"...), 0o600))
		_, err = provenance.Verify(t.Context(), f.path("state/log"), provenance.VerifyConfig{Key: f.trust().Key})
		says(t, err, "version 9")

		f.raise(t, "state/store/counters", "counters 1", "counters 9")
		_, err = f.config("worker").Open()
		says(t, err, filepath.Join("store", "counters"))
		says(t, err, "upgrade")
	})
}
