package exectool

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/git"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/toolchain"
)

// A privateHome is the $HOME of commands, in which they find what is granted of the
// user's. It is one of three things:
//
//   - the user's own, if all of that is granted;
//   - a private folder at the path of the user's, with the grants mounted in it;
//   - a private folder elsewhere, with symlinks to the grants.
//
// The second is the more faithful of the private ones, but in it a write beside
// ~/project is lost and not refused. So it is used only for a token that is granted
// more of the home than its workspace.
type privateHome struct {
	path        string
	coversHosts bool              // it is at the path of the user's
	links       map[string]string // to granted paths, by name in the home

	mu sync.Mutex
	// told is not nil if ".." of the workspace is the private home. It holds the names
	// there that need no telling.
	told map[string]bool
}

// showHome completes a plan that has all else.
func (s *confinement) showHome(plan *sandbox.Plan, setup toolchain.Setup, workspace string) {
	h := &s.home
	h.path, h.links = s.basic.Home(), maps.Clone(setup.HomeGrants)
	for name, target := range setup.HomeLinks {
		plan.Links[path.Join(h.path, name)] = target
	}
	switch {
	case setup.HomeGrants["."] != "":
		h.path, h.links = setup.Home, nil
	case wantsHome(setup, workspace) && plan.CanShowHomeAt(setup.Home) && !linksCoverFiles(plan, setup):
		h.path, h.coversHosts, plan.HomeAt = setup.Home, true, setup.Home
		maps.DeleteFunc(h.links, func(name, target string) bool { return path.Join(h.path, name) == target })
		if path.Dir(workspace) == h.path {
			h.told = map[string]bool{"go": true}
		}
	}
	for name, target := range h.links {
		plan.Links[path.Join(h.path, name)] = target
	}
}

// furnishHome adds the host's own files and symlinks, where no grant has their place.
func (s *confinement) furnishHome(plan *sandbox.Plan, setup toolchain.Setup, c Config) {
	isGranted := func(name string) bool {
		for ; setup.HomeGrants[name] == ""; name = path.Dir(name) {
			if name == path.Dir(name) {
				return false
			}
		}
		return true
	}
	for name, content := range c.HomeFiles {
		switch {
		case setup.HomeGrants[name] != "" || plan.HomeFiles[name] != nil:
		case isGranted(name):
			s.replace(plan, realPath(setup.Home, name), string(content))
		default:
			plan.HomeFiles[name] = content
		}
	}
	for name, target := range c.HomeLinks {
		if link := path.Join(s.home.path, name); !isGranted(name) && plan.Links[link] == "" {
			plan.Links[link] = target
		}
	}
}

// wantsHome reports whether a grant lies in the home, other than of the workspace
// and its repository.
func wantsHome(setup toolchain.Setup, workspace string) bool {
	repository := git.FolderOf(workspace)
	for _, granted := range setup.HomeGrants {
		isRepository := disk.Within(granted, repository) && strings.Contains(granted+"/", "/.git/")
		if disk.Within(setup.Home, granted) && !disk.Within(workspace, granted) && !isRepository {
			return true
		}
	}
	return false
}

// linksCoverFiles reports whether a symlink of the user's home, such as ~/.config,
// has the place of a folder that the private home needs.
func linksCoverFiles(plan *sandbox.Plan, setup toolchain.Setup) bool {
	for name := range setup.Files {
		for name = path.Join(setup.Home, name); name != setup.Home; name = path.Dir(name) {
			if plan.Links[name] != "" {
				return true
			}
		}
	}
	return false
}

// hostPath returns the granted path that commands reach by a name in their home.
func (h *privateHome) hostPath(name string) (string, bool) {
	for link, target := range h.links {
		if link = path.Join(h.path, link); disk.Within(link, name) {
			return target + name[len(link):], true
		}
	}
	return "", false
}

// checkHome returns notes on what a command wrote to the private home and must have
// meant for the user's files.
func (s *confinement) checkHome() []string {
	h := &s.home
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.links) == 0 && h.told == nil {
		return nil
	}
	dir, err := s.sharedSpace().OpenHome()
	if err != nil {
		return []string{"the private home could not be checked: " + err.Error()}
	}
	defer func() { _ = dir.Close() }()
	var notes []string
	for _, name := range slices.Sorted(maps.Keys(h.links)) {
		if target, _ := dir.Readlink(name); target != h.links[name] {
			notes = append(notes, restoreLink(dir, name, h.links[name]))
		}
	}
	if h.told != nil {
		notes = append(notes, s.besideWorkspace(dir)...)
	}
	return notes
}

// restoreLink puts back a symlink that a command removed or replaced, and says so.
func restoreLink(home *os.Root, name, target string) string {
	note := fmt.Sprintf("%q is a symlink to %q here, and the command removed the symlink alone; use the real path",
		"~/"+name, target)
	aside := name + "." + rand.Text()[:6]
	if home.Rename(name, aside) == nil {
		note += fmt.Sprintf("; what it put there is in the private home, as %q", "~/"+aside)
	}
	_ = home.MkdirAll(path.Dir(name), 0o700) // Symlink says if this failed
	if err := home.Symlink(target, name); err != nil {
		note += "; it could not be restored: " + err.Error()
	}
	return note
}

// besideWorkspace tells of each new name in the home, but for those of programs' own files.
func (s *confinement) besideWorkspace(home *os.Root) []string {
	var notes []string
	list, _ := fs.ReadDir(home.FS(), ".") // a command that closes its home keeps nothing in it
	for _, entry := range list {
		name := path.Join(s.home.path, entry.Name())
		isShown := s.granted.Covers(name) != capability.None || s.granted.Contains(name, false) ||
			s.toolchains.Covers(name) != capability.None || s.outside.leadsThrough(name)
		if entry.Name()[0] == '.' || entry.Type() == fs.ModeSymlink || isShown || s.home.told[entry.Name()] {
			continue
		}
		s.home.told[entry.Name()] = true
		notes = append(notes, fmt.Sprintf("%q is in the private home, and goes when the token ends; "+
			"to keep it, write it where that is granted", name))
	}
	return notes
}
