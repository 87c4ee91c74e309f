package main

import (
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/tools/exectool"
)

//go:embed all:_module
var embedded embed.FS

// inScratchFolder gives f a copy of the module to work on, with its own state and
// caches, so that the quickstart leaves nothing on the machine.
func inScratchFolder(f func(writlet.Config) error) (err error) {
	dir, err := os.MkdirTemp("", "writlet-quickstart-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	config := writlet.Config{
		Workspace: filepath.Join(dir, "shop"), Home: filepath.Join(dir, "state"),
		Exec: exectool.Config{CacheDir: filepath.Join(dir, "cache")},
	}
	module, err := fs.Sub(embedded, "_module")
	if err != nil {
		return err
	}
	if err := os.CopyFS(config.Workspace, module); err != nil {
		return err
	}
	// A folder with a go.mod cannot be embedded.
	if err := os.WriteFile(filepath.Join(config.Workspace, "go.mod"), []byte("module example.com/shop\n\ngo 1.24\n"), 0o644); err != nil {
		return err
	}
	return f(config)
}
