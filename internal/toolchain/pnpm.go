package toolchain

import (
	"os"
	"path/filepath"
)

// PnpmStore returns where the user's own pnpm keeps its packages.
func (h *Host) PnpmStore() string {
	dir := ""
	for _, file := range []string{filepath.Join(h.configHome(), "pnpm", "rc"), filepath.Join(h.home, ".npmrc")} {
		for _, s := range settings(h.read(file), false) {
			if s.key == "store-dir" {
				dir = s.value
			}
		}
	}
	for _, named := range []string{npmVariable("store_dir"), dir, h.storeOnOtherDisk()} {
		if len(named) > 1 && named[:2] == "~/" {
			named = filepath.Join(h.home, named[2:])
		}
		if filepath.IsAbs(named) {
			return filepath.Clean(named)
		}
	}
	if home := os.Getenv("PNPM_HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, "store")
	}
	return filepath.Join(h.folder("XDG_DATA_HOME", ".local/share"), "pnpm", "store")
}

// storeOnOtherDisk returns the store that pnpm has made at the top of a disk without the home, or "".
func (h *Host) storeOnOtherDisk() string {
	for _, dir := range upwards(filepath.Dir(h.workspace), ".pnpm-store") {
		if h.exists(dir) {
			return dir
		}
	}
	return ""
}

// pnpmStoreSetting returns the line of settings that has pnpm record the user's store in
// node_modules. Either's pnpm refuses a node_modules that names another store than its own.
// Unless the store is granted, its path leads commands to their own cache.
func (b *builder) pnpmStoreSetting() string {
	if _, err := os.Lstat(filepath.Join(b.workspace, "pnpm-lock.yaml")); err != nil && b.Program("pnpm") == nil {
		return ""
	}
	store := b.PnpmStore()
	at, err := b.view.Resolve(store)
	switch {
	case err != nil || !at.Avoids(b.workspace):
		return ""
	case b.canWrite(store):
		b.visible(store)
	case b.HasOwnRoot && !b.reach(at.Path, nil):
		b.addSymlinks(at.Symlinks)
		b.out.Links[at.Path] = b.cacheDir("pnpm")
	default:
		return ""
	}
	b.env["pnpm_config_store_dir"] = store // for pnpm 11, which has no such file
	return "store-dir=" + store + "\n"
}
