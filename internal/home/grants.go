package home

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/writlet/writlet/internal/disk"
)

// Grants are what the user has added to the default policy for one workspace, and all beneath it.
type Grants struct {
	Version   int    `json:"version"`
	Workspace string `json:"workspace"`
	// Grants are each a policy of one line, with absolute paths.
	Grants []string `json:"grants"`
}

const grantsVersion = 1

func (d Dir) grantsFile(workspace string) string {
	return filepath.Join(string(d), "grants", fmt.Sprintf("%x.json", sha256.Sum256([]byte(workspace))))
}

// Grants returns those saved for a real folder and for the folders above it, nearest first.
func (d Dir) Grants(workspace string) (all []Grants, err error) {
	for last := ""; workspace != last; workspace, last = filepath.Dir(workspace), workspace {
		saved, err := d.readGrants(workspace)
		if err != nil {
			return nil, err
		}
		if len(saved.Grants) > 0 {
			all = append(all, saved)
		}
	}
	return all, nil
}

func (d Dir) readGrants(workspace string) (Grants, error) {
	saved, name := Grants{Version: grantsVersion}, d.grantsFile(workspace)
	data, err := os.ReadFile(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err != nil:
	case json.Unmarshal(data, &saved) != nil:
		err = fmt.Errorf("the saved grants in %q are damaged; remove that file", name)
	case saved.Version != grantsVersion:
		err = fmt.Errorf("a newer Writlet saved the grants in %q; upgrade", name)
	}
	saved.Workspace = workspace
	return saved, err
}

// ChangeGrants replaces a workspace's own grants with what change returns, in one step.
func (d Dir) ChangeGrants(workspace string, change func([]string) ([]string, error)) error {
	name := d.grantsFile(workspace)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	unlock, err := disk.LockFolder(filepath.Dir(name), true)
	if err != nil {
		return err
	}
	defer unlock()
	saved, err := d.readGrants(workspace)
	if err != nil {
		return err
	}
	if saved.Grants, err = change(saved.Grants); err != nil {
		return err
	}
	data, err := json.MarshalIndent(saved, "", "  ")
	if err != nil {
		return err
	}
	f, err := os.OpenFile(name+".new", os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(append(data, '\n'))
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(name+".new", name)
}
