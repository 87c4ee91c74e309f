// Package toolchain finds what git, Go, Python, Node, C, Rust and Java need in
// order to work in a sandbox. It reads the process's environment and the host's files.
//
//   - It starts no process.
//   - Nothing in the workspace adds to a grant: not an entry on PATH, a symlink, a
//     shim or a "#!" line. A version file there only chooses among the
//     installed versions, all of which are granted.
//   - It grants no settings file that may hold a credential. The settings that
//     hold none are copied into the private home, and [Setup.Omitted] names the rest.
//
// A token's issuer calls [Host.Find] and [Host.Program]. The sandbox calls
// [Host.Setup] with what the token says:
//
//	setup, err := toolchain.NewHost(workspace).Setup(scope.Effects(), home, cache)
package toolchain

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/writlet/writlet/internal/disk"
)

// A Host is this machine, as seen from one workspace. It remembers what it has
// looked at, so make one for each job, and use it in one goroutine.
type Host struct {
	// HasOwnRoot says that commands get a new root, in which [Setup.Links] are made.
	HasOwnRoot bool

	workspace, home string
	view            disk.View
	path            []string // the absolute entries of PATH
	managers        map[string]*manager
	shared          []string
	texts           map[string]string // of the files read, by real path
}

// NewHost takes the absolute path of the workspace, or "" if there is none.
func NewHost(workspace string) *Host {
	h := &Host{managers: map[string]*manager{}, texts: map[string]string{}}
	if at, err := h.view.Resolve(workspace); err == nil {
		h.workspace = at.Path
	}
	home, _ := os.UserHomeDir() // without one, nothing is found there
	if filepath.IsAbs(home) {
		h.home = filepath.Clean(home)
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		dir = filepath.Clean(dir)
		if filepath.IsAbs(dir) && !slices.Contains(h.path, dir) {
			h.path = append(h.path, dir)
		}
	}
	return h
}

// A preset is one toolchain.
type preset struct {
	// commands are what people run. Any of them on PATH means it is installed.
	commands []string
	// uses is another toolchain that this one runs.
	uses string
	// reads returns what must be readable, given the real path of one command or shim.
	// The paths may be absent, and may go through symlinks.
	reads func(h *Host, command string) []string
	// helpers returns, likewise, the programs that the command starts.
	helpers func(h *Host, command string) []string
	// configure adds its variables and files.
	configure func(*builder)
}

var presets = map[string]preset{
	"c":      {[]string{"cc", "gcc", "clang", "c++", "g++", "clang++"}, "", cReads, cHelpers, configureC},
	"git":    {[]string{"git"}, "", gitReads, gitHelpers, configureGit},
	"go":     {[]string{"go"}, "git", goReads, goHelpers, configureGo},
	"java":   {[]string{"java", "javac", "mvn", "gradle"}, "", javaReads, javaHelpers, configureJava},
	"node":   {[]string{"node", "npm", "npx", "yarn", "pnpm"}, "", nodeReads, noHelpers, configureNode},
	"python": {[]string{"python3", "python", "pip3", "pip", "uv"}, "", pythonReads, noHelpers, configurePython},
	"rust":   {[]string{"cargo", "rustc"}, "c", rustReads, rustHelpers, configureRust},
}

func noHelpers(*Host, string) []string { return nil }

// Names returns the names of all toolchains, in order.
func Names() []string { return slices.Sorted(maps.Keys(presets)) }

// withUsed returns the known names, and the toolchains that those run.
func withUsed(names []string) []string {
	return slices.DeleteFunc(Names(), func(name string) bool {
		return !slices.ContainsFunc(names, func(n string) bool { return n == name || presets[n].uses == name })
	})
}

// Installed returns the toolchains that are on PATH.
func (h *Host) Installed() []string {
	onPath := func(command string) bool { return len(h.lookUp(command)) > 0 }
	return slices.DeleteFunc(Names(), func(name string) bool {
		return !slices.ContainsFunc(presets[name].commands, onPath)
	})
}

// Find returns what commands must be able to read: the system's programs,
// libraries and public settings, and these toolchains. The roots are real paths
// in a token's form. Hidden are the paths under them to take out, in the host's
// form. A toolchain that is not installed adds nothing.
func (h *Host) Find(names []string) (roots, hidden []string) {
	for _, at := range h.places(names) {
		roots = append(roots, at.Root())
		if slices.Contains(certificateFolders, at.Path) {
			hidden = append(hidden, privateFiles(at.Path)...)
		}
		if at.Path != h.workspace && disk.Within(at.Path, h.workspace) {
			hidden = append(hidden, h.workspace) // file grants alone say what is seen there
		}
	}
	for _, m := range h.managers {
		if m != nil { // its plug-ins read variables, often credentials, from these
			files := under(m.root, "vars", ".env", ".envrc", ".netrc")
			hidden = append(hidden, slices.DeleteFunc(files, func(p string) bool { return !h.exists(p) })...)
		}
	}
	if slices.Contains(withUsed(names), "git") {
		for _, dir := range h.gitHookFolders() {
			hidden = append(hidden, h.existing(append(entries(dir, ".env*"), under(dir, ".git", ".netrc")...))...)
		}
	}
	if slices.Contains(names, "java") {
		hidden = append(hidden, javaSecrets()...)
	}
	return roots, append(hidden, h.managedSettings()...)
}

// places returns what Find grants, with the symlinks that lead there.
func (h *Host) places(names []string) []disk.Place {
	var wanted []string
	for _, name := range withUsed(names) {
		wanted = append(wanted, h.reads(presets[name])...)
	}
	places := h.system()
	for _, path := range slices.Compact(slices.Sorted(slices.Values(append(wanted, h.certificates()...)))) {
		if at, ok := h.trusted(path); ok && !h.isShared(at.Path) {
			places = append(places, at)
		}
	}
	return places
}

func (h *Host) reads(p preset) []string {
	var paths, seen []string
	for _, command := range p.commands {
		for _, found := range h.lookUp(command) {
			key := found.Path
			paths = append(paths, found.name)
			if found.manager != nil {
				key = found.manager.root
			}
			if slices.Contains(seen, key) {
				continue
			}
			seen = append(seen, key)
			if found.manager != nil {
				paths = append(append(paths, key), found.manager.versions()...) // a version may be a symlink
			}
			paths = slices.Concat(paths, p.reads(h, found.Path), homebrew(found.Path))
		}
	}
	return paths
}

// trusted resolves a path that exists and that the workspace has no say in.
func (h *Host) trusted(path string) (disk.Place, bool) {
	at, err := h.view.Resolve(path)
	return at, err == nil && (at.IsDir() || at.IsFile()) && at.Avoids(h.workspace)
}

func (h *Host) exists(path string) bool {
	_, ok := h.trusted(path)
	return ok
}

// existing returns where those of the paths lead that exist.
func (h *Host) existing(paths []string) []string {
	var found []string
	for _, path := range paths {
		if at, ok := h.trusted(path); ok {
			found = append(found, at.Path)
		}
	}
	return found
}

// read returns the text of a file that the workspace has no say in, or "".
func (h *Host) read(path string) string {
	at, ok := h.trusted(path)
	if !ok {
		return ""
	}
	text, known := h.texts[at.Path]
	if !known {
		text, _ = disk.ReadFile(at.Path)
		h.texts[at.Path] = text
	}
	return text
}

// isShared reports whether a folder holds much besides one toolchain. A
// variable or an odd install may point at one, and it is never granted whole.
func (h *Host) isShared(dir string) bool {
	if h.shared == nil {
		inHome := under(h.home, ".config", ".cache", ".local/share", ".local/state")
		for _, path := range append(inHome, "/etc", "/tmp", "/var/lib", "/opt", "/usr/local") {
			if at, err := h.view.Resolve(path); err == nil {
				h.shared = append(h.shared, at.Path)
			}
		}
	}
	return slices.ContainsFunc(h.shared, func(path string) bool { return disk.Within(dir, path) })
}

// folder returns the folder that a variable names, or else one in the home.
func (h *Host) folder(variable, inHome string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return filepath.Join(h.home, inHome)
}

func under(dir string, names ...string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = filepath.Join(dir, name)
	}
	return paths
}

// entries returns the paths in dir whose names match a pattern.
func entries(dir, pattern string) []string {
	var paths []string
	list, _ := os.ReadDir(dir) // what cannot be listed cannot be used
	for _, entry := range list {
		if ok, _ := filepath.Match(pattern, entry.Name()); ok {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// prefixOf returns the folder above a command's "bin".
func prefixOf(command string) string { return filepath.Dir(filepath.Dir(command)) }
