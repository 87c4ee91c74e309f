// Package home lays out the state folder: keys, log and store.
package home

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// A Dir is the absolute path of a state folder, which may not exist yet.
type Dir string

// Find returns dir if it is not empty, else $WRITLET_HOME, else Writlet's place in
// the platform's folder for user state.
func Find(dir string) (Dir, error) {
	if dir == "" {
		dir = os.Getenv("WRITLET_HOME")
	}
	if dir == "" {
		state, err := userStateDir()
		if err != nil {
			return "", fmt.Errorf("there is nowhere to keep state: %w; set WRITLET_HOME", err)
		}
		dir = filepath.Join(state, "writlet")
	}
	dir, err := filepath.Abs(dir)
	return Dir(dir), err
}

func userStateDir() (string, error) {
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%: keys should not roam
	case "darwin":
		return os.UserConfigDir()
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

// Make creates the folder, for its owner alone, unless it exists.
func (d Dir) Make() error {
	if err := os.MkdirAll(d.Keys(), 0o700); err != nil {
		return fmt.Errorf("making the state folder: %w; set WRITLET_HOME to one that can be written", err)
	}
	return nil
}

// Log returns the log's folder.
func (d Dir) Log() string { return filepath.Join(string(d), "log") }

// Keys returns the folder of the issuer's, the approver's and the log's keys.
func (d Dir) Keys() string { return filepath.Join(string(d), "keys") }

// Store returns the folder of revocations and budgets.
func (d Dir) Store() string { return filepath.Join(string(d), "store") }

// Supervisors returns the folder that the supervisors of commands share.
func (d Dir) Supervisors() string { return filepath.Join(string(d), "supervisors") }

// Made returns the folder of the notes on what commands made.
func (d Dir) Made() string { return filepath.Join(d.Supervisors(), "made") }

// Stages returns the folder of changes that are held back.
func (d Dir) Stages() string { return filepath.Join(string(d), "staged") }

// Undo returns the folder of what undo needs.
func (d Dir) Undo() string { return filepath.Join(string(d), "undo") }

// CacheDir returns the folder for build caches, or "" if the user has none.
func CacheDir() string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "writlet")
}
