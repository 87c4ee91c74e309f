package toolchain

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
)

// ownFolder, in the private home, holds the files that programs find through a
// variable. No grant is shown there.
const ownFolder = ".writlet-settings"

// xdgFolders are, by their variables, where programs keep their files in a home.
var xdgFolders = map[string]string{
	"XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share", "XDG_STATE_HOME": ".local/state",
	"XDG_CACHE_HOME": ".cache",
}

func (h *Host) configHome() string { return h.folder("XDG_CONFIG_HOME", ".config") }

// findHomeGrants works out the names by which the user finds granted paths in the home.
func (b *builder) findHomeGrants() {
	b.out.HomeGrants = map[string]string{}
	home, err := b.view.Resolve(b.home)
	if err != nil {
		return
	}
	b.out.Home = home.Path
	if b.effects.Read.Contains(disk.ToToken(home.Path), true) {
		b.out.HomeGrants["."] = home.Path
		b.visible(b.home)
		return
	}
	found := map[string]string{}
	for name, place := range b.pathsFromHome() {
		target := disk.ToToken(place)
		if b.effects.Read.Contains(target, false) || b.effects.Read.Contains(target, true) {
			found[name] = place
		}
		for _, grant := range b.grants() {
			if rest, err := filepath.Rel(place, grant); err == nil && rest != "." && filepath.IsLocal(rest) {
				found[filepath.Join(name, rest)] = grant
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if name != "." && !b.overlapsGrant(name) && !disk.Within(ownFolder, name) {
			b.out.HomeGrants[name] = found[name]
			// For the symlinks on the way, by which the user database's home leads there too.
			at, _ := b.view.Resolve(filepath.Join(b.home, name))
			b.reach(at.Path, at.Symlinks)
		}
	}
}

// pathsFromHome returns where the home leads, and the symlinks in it that people
// make for their dotfiles or to another disk. A token knows only real paths.
func (b *builder) pathsFromHome() map[string]string {
	paths := map[string]string{".": b.out.Home}
	for _, dir := range append([]string{".", ".local"}, slices.Collect(maps.Values(xdgFolders))...) {
		list, _ := os.ReadDir(filepath.Join(b.home, dir)) // what cannot be listed is not shown
		for _, entry := range list {
			if entry.Type() != fs.ModeSymlink {
				continue
			}
			name := filepath.Join(dir, entry.Name())
			if at, err := b.view.Resolve(filepath.Join(b.home, name)); err == nil {
				paths[name] = at.Path
			}
		}
	}
	return paths
}

// overlapsGrant reports whether a granted path is shown at, above or beneath a name in the home.
func (b *builder) overlapsGrant(name string) bool {
	for granted := range b.out.HomeGrants {
		if granted == "." || disk.Within(granted, name) || disk.Within(name, granted) {
			return true
		}
	}
	return false
}

// configureHome has programs look for their files where those are granted.
func (b *builder) configureHome() {
	b.env["HOME"] = b.privateHome
	b.env["XDG_CACHE_HOME"] = b.cacheDir("xdg")
	for variable, name := range xdgFolders {
		dir := b.folder(variable, name)
		at, _ := b.view.Resolve(dir)
		holdsGrant := slices.ContainsFunc(b.grants(), func(grant string) bool {
			isWork := disk.Within(at.Path, b.workspace) && disk.Within(b.workspace, grant)
			return grant != at.Path && disk.Within(at.Path, grant) && !isWork
		})
		// A grant of the whole home does not ask for the host's caches to be written.
		isGranted := b.canWrite(dir) && b.out.HomeGrants["."] == ""
		switch {
		case !holdsGrant && !isGranted:
		case dir == filepath.Join(b.home, name):
			delete(b.env, variable)
		case b.visible(dir):
			b.env[variable] = dir
		}
	}
}

// place returns the name in the private home for a file of settings that its program
// looks for at name. If a grant is shown there, or at another place where the program
// looks, the file is put aside and the variable names it.
func (b *builder) place(name, variable string, others ...string) string {
	if slices.ContainsFunc(append(others, name), b.overlapsGrant) || b.env["XDG_CONFIG_HOME"] != "" {
		name = ownFolder + "/" + name
		b.env[variable] = filepath.Join(b.privateHome, name)
	}
	return name
}

// writeSettings puts a file of settings, unless it is empty, where its program looks.
func (b *builder) writeSettings(program, name, text string) {
	switch {
	case text == "":
	case strings.HasPrefix(name, ".config/") && b.env["XDG_CONFIG_HOME"] != "":
		b.omit(program, "all in "+name)
	default:
		b.out.Files[name] = text
	}
}

// dropFilesInGrants leaves out the files whose place a granted path has. Commands then
// read the user's own.
func (b *builder) dropFilesInGrants() {
	maps.DeleteFunc(b.out.Files, func(name, _ string) bool {
		return !disk.Within(ownFolder, filepath.FromSlash(name)) && b.overlapsGrant(filepath.FromSlash(name))
	})
}

// canWrite reports whether commands may write a folder of the host.
func (b *builder) canWrite(dir string) bool {
	at, err := b.view.Resolve(dir)
	return err == nil && b.effects.Write.Contains(disk.ToToken(at.Path), true)
}
