package main

import (
	"encoding/json"
	"os"
	"path/filepath"
)

// commandFeatures runs the command in dir with _command/list.go added to it, so
// that the command itself needs no code for this.
func commandFeatures(dir string) ([]string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	lister, err := filepath.Abs("_command/list.go")
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "api")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	overlay := filepath.Join(scratch, "overlay.json")
	replace := map[string]string{filepath.Join(dir, "api_list.go"): lister}
	text, _ := json.Marshal(struct{ Replace map[string]string }{replace}) // strings always encode
	if err := os.WriteFile(overlay, text, 0o600); err != nil {
		return nil, err
	}
	return goLines(dir, nil, "run", "-overlay", overlay, ".")
}
