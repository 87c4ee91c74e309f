package toolchain

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
)

// AnyProgram is the key in [Setup.Omitted] for variables that no one program reads.
const AnyProgram = ""

// A Setup is what a sandbox has to provide, besides the token's paths.
type Setup struct {
	// Env is NAME=value, in order: PATH, HOME, locale, caches, registries and
	// certificate bundles. It names no proxy and no TMPDIR.
	Env []string
	// Files are the contents of files, and HomeLinks the targets of symlinks, to
	// make in the private home, by relative path. None lies at or above one of HomeGrants.
	Files, HomeLinks map[string]string
	// GitExcludes are those of Files that list what git ignores in every
	// repository. The sandbox may append lines to them.
	GitExcludes []string
	// Home is the user's home folder, by its real path, or "" if there is none.
	Home string
	// HomeGrants are the granted paths that the user finds in Home, by relative
	// path. None lies beneath another, and "." says that all of Home is granted.
	HomeGrants map[string]string
	// Omitted names, by the program that reads them, the user's settings that
	// commands do not get and that could change a result.
	Omitted map[string][]string
	// CacheDirs are folders to make in the cache, by relative path.
	CacheDirs []string
	// Links are the targets of symlinks to make in a new root, by absolute path,
	// such as "usr/bin" for "/bin". None lies inside a readable folder or beneath
	// another symlink, and each leads to something readable.
	Links map[string]string
	// Moved are the paths, by a toolchain's folder, at which a new root shows that instead.
	Moved map[string]string
	// Replaced are the texts that commands are to read in place of the host's files, by absolute path.
	Replaced map[string]string
	// GoCache, unless nil, can supply what is absent from [GoCacheDir].
	GoCache *GoCache
	// JavaStores are those that the user's options for Java name. Env has none of those options.
	JavaStores []JavaStore
	// RunsBuilds says that a listed program starts what it has built in the
	// temporary folder and the cache, as "go test" does.
	RunsBuilds bool
}

// Setup returns what commands need under a token with these effects. Home and
// cache are writable folders, as commands will see them; nothing is read from
// them or written. Setup grants nothing: it only points at what the token holds.
//
// Without a network grant, Go and cargo use the host's downloads, read-only.
// With one they download into the cache.
func (h *Host) Setup(e capability.Effects, home, cache string) (Setup, error) {
	programs, err := capability.NewPathSet(e.Programs)
	if err != nil {
		return Setup{}, err
	}
	b := &builder{Host: h, effects: e, programs: programs, privateHome: home, cache: cache, env: map[string]string{}}
	b.out = Setup{Files: map[string]string{}, HomeLinks: map[string]string{}, Links: map[string]string{}}
	b.toolchains = withUsed(e.Toolchains)
	b.out.Omitted = map[string][]string{}
	b.out.Moved, b.out.Replaced = map[string]string{}, map[string]string{}
	b.findHomeGrants()
	b.keepSymlinksToGrants()
	for _, at := range h.places(e.Toolchains) {
		b.reach(at.Path, at.Symlinks)
	}
	b.configureHome()
	b.configurePath()
	b.pass(wellKnown...)
	b.passPaths("SSL_CERT_DIR")
	b.passPaths(certificateVariables...)
	// The system's git runs without its toolchain too.
	for _, name := range withUsed(append([]string{"git"}, e.Toolchains...)) {
		presets[name].configure(b)
	}
	b.configureSSH()
	b.dropFilesInGrants()
	for _, name := range slices.Sorted(maps.Keys(b.env)) {
		b.out.Env = append(b.out.Env, name+"="+b.env[name])
	}
	b.out.RunsBuilds = slices.Contains(e.Toolchains, "go") && b.mayRun("go")
	return b.out, nil
}

// A builder is a Setup in the making.
type builder struct {
	*Host
	effects            capability.Effects
	programs           capability.PathSet
	toolchains         []string // the token's, and those that they run
	privateHome, cache string
	env                map[string]string
	out                Setup
}

func (b *builder) online() bool { return len(b.effects.Net) > 0 }

func (b *builder) mayRun(name string) bool {
	return b.effects.AnyProgram || slices.ContainsFunc(b.Program(name), func(path string) bool {
		return b.programs.Contains(disk.ToToken(path), false)
	})
}

func (b *builder) cacheDir(name string) string {
	b.out.CacheDirs = append(b.out.CacheDirs, name)
	return filepath.Join(b.cache, name)
}

// visible reports whether commands can see something at a path of the host,
// and if so sees to the symlinks on the way.
func (b *builder) visible(path string) bool {
	at, err := b.view.Resolve(path)
	return err == nil && at.Info != nil && b.reach(at.Path, at.Symlinks)
}

// canRead reports whether commands can read all that is at a place, and not only
// something beneath it.
func (b *builder) canRead(at disk.Place) bool {
	path := disk.ToToken(at.Path)
	return b.effects.Read.Contains(path, at.IsDir()) || b.effects.ToolchainPaths.Contains(path, at.IsDir())
}

// grants returns the paths of the file grants.
func (b *builder) grants() []string {
	var paths []string
	for _, root := range b.effects.Read.Roots() {
		paths = append(paths, disk.FromToken(root))
	}
	return paths
}

func (b *builder) reach(path string, links []disk.Symlink) bool {
	path = disk.ToToken(path)
	if b.effects.ToolchainPaths.Covers(path) == capability.None && b.effects.Read.Covers(path) == capability.None {
		return false
	}
	b.addSymlinks(links)
	return true
}

// addSymlinks has the sandbox make those symlinks that no readable folder shows.
func (b *builder) addSymlinks(links []disk.Symlink) {
	for _, link := range links {
		dir := disk.ToToken(filepath.Dir(link.Path))
		isReadable := b.effects.ToolchainPaths.Contains(dir, true) || b.effects.Read.Contains(dir, true)
		if !isReadable && !disk.Within(b.workspace, link.Path) {
			b.out.Links[link.Path] = link.Target
		}
	}
}

// keepSymlinksToGrants keeps those in the folders above a grant, such as /data for /mnt/data or
// /opt/current for /opt/v2. A token knows only real paths, and people go on using the short ones.
func (b *builder) keepSymlinksToGrants() {
	listed := map[string]bool{"/tmp": true} // which is the sandbox's own
	for _, dir := range b.grants() {
		for b.HasOwnRoot && dir != filepath.Dir(dir) {
			dir = filepath.Dir(dir)
			if listed[dir] || disk.Within(b.out.Home, dir) { // the home has its own rules
				continue
			}
			listed[dir] = true
			list, _ := os.ReadDir(dir) // what cannot be listed is not shown
			for _, entry := range list {
				if entry.Type() != fs.ModeSymlink {
					continue
				}
				at, err := b.view.Resolve(filepath.Join(dir, entry.Name()))
				read := b.effects.Read
				if err == nil && (read.Covers(at.Path) != capability.None || read.Contains(at.Path, false)) {
					b.addSymlinks(at.Symlinks)
				}
			}
		}
	}
}

// configurePath keeps the entries of PATH that lead somewhere. A manager's
// chosen versions take the place of its shims, which go last.
func (b *builder) configurePath() {
	var dirs, shims []string
	for _, dir := range b.path {
		b.keepProgramSymlinks(dir)
		if m := b.managerOf(dir); m != nil {
			dirs = append(dirs, m.bins(b.chosen(m))...)
			shims = append(shims, dir)
			b.configureManager(m)
		} else {
			dirs = append(dirs, dir)
		}
	}
	var kept []string
	for _, dir := range slices.Concat(dirs, []string{"/usr/local/bin", "/usr/bin", "/bin"}, shims) {
		if !slices.Contains(kept, dir) && (b.visible(dir) || b.holdsSymlink(dir)) {
			kept = append(kept, dir)
		}
	}
	b.env["PATH"] = strings.Join(kept, string(filepath.ListSeparator))
}

// keepProgramSymlinks keeps the symlinks to readable programs in a folder that is not
// itself readable, such as ~/.local/bin.
func (b *builder) keepProgramSymlinks(dir string) {
	at, ok := b.trusted(dir)
	if !ok || b.effects.ToolchainPaths.Contains(disk.ToToken(at.Path), true) {
		return
	}
	for _, path := range entries(dir, "*") {
		b.visible(path)
	}
}

func (b *builder) holdsSymlink(dir string) bool {
	at, _ := b.view.Resolve(dir)
	for link := range b.out.Links {
		if filepath.Dir(link) == at.Path {
			return true
		}
	}
	return false
}

func (b *builder) configureManager(m *manager) {
	switch family := strings.ToUpper(m.family); {
	case !b.visible(m.root):
	case family == "":
		b.env["ASDF_DATA_DIR"] = m.root
		b.out.Files[".tool-versions"] = b.read(filepath.Join(b.home, ".tool-versions"))
	default:
		b.env[family+"_ROOT"] = m.root
		b.pass(family + "_VERSION")
	}
}
