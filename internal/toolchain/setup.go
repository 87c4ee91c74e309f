package toolchain

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/hostpath"
	"github.com/writlet/writlet/internal/toolchain/hostfs"
)

// GitExcludes is the file among [Setup.Files] that lists what git ignores in
// every repository. The sandbox may append lines to it.
const GitExcludes = ".config/git/ignore"

// A Setup is what a sandbox has to provide, besides the token's paths.
type Setup struct {
	// Env is NAME=value, in order: PATH, HOME, locale, caches, registries and
	// certificate bundles. It names no proxy and no TMPDIR.
	Env []string
	// Files are the contents of files, and HomeLinks the targets of symlinks, to
	// make in the private home, by relative path.
	Files, HomeLinks map[string]string
	// CacheDirs are folders to make in the cache, by relative path.
	CacheDirs []string
	// Links are the targets of symlinks to make in a new root, by absolute path,
	// such as "usr/bin" for "/bin". None lies inside a readable folder or beneath
	// another link, and each leads to something readable.
	Links map[string]string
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
	for _, at := range h.places(e.Toolchains) {
		b.reach(at.Path, at.Links)
	}
	b.env["HOME"], b.env["XDG_CACHE_HOME"] = home, b.cacheDir("xdg")
	b.configurePath()
	b.pass("LANG", "LANGUAGE", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_NUMERIC", "LC_TIME", "TZ")
	b.passPaths("SSL_CERT_DIR")
	b.passPaths(certificateVariables...)
	for _, name := range withUsed(e.Toolchains) {
		presets[name].configure(b)
	}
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
	privateHome, cache string
	env                map[string]string
	out                Setup
}

func (b *builder) online() bool { return len(b.effects.Net) > 0 }

func (b *builder) mayRun(name string) bool {
	return b.effects.AnyProgram || slices.ContainsFunc(b.Program(name), func(path string) bool {
		return b.programs.Contains(hostpath.ToToken(path), false)
	})
}

func (b *builder) cacheDir(name string) string {
	b.out.CacheDirs = append(b.out.CacheDirs, name)
	return filepath.Join(b.cache, name)
}

// visible reports whether commands can see something at a path of the host,
// and if so sees to the links on the way.
func (b *builder) visible(path string) bool {
	at, err := b.view.Resolve(path)
	return err == nil && at.Info != nil && b.reach(at.Path, at.Links)
}

func (b *builder) reach(path string, links []hostfs.Link) bool {
	path = hostpath.ToToken(path)
	if b.effects.ToolchainPaths.Covers(path) == capability.None && b.effects.Read.Covers(path) == capability.None {
		return false
	}
	for _, link := range links {
		dir := hostpath.ToToken(filepath.Dir(link.Path))
		if !b.effects.ToolchainPaths.Contains(dir, true) && !b.effects.Read.Contains(dir, true) && !hostfs.Within(b.workspace, link.Path) {
			b.out.Links[link.Path] = link.Target
		}
	}
	return true
}

// configurePath keeps the entries of PATH that lead somewhere. A manager's
// chosen versions take the place of its shims, which go last.
func (b *builder) configurePath() {
	var dirs, shims []string
	for _, dir := range b.path {
		b.linkPrograms(dir)
		if m := b.managerOf(dir); m != nil {
			dirs, shims = append(dirs, m.bins(b.chosen(m))...), append(shims, dir)
			b.configureManager(m)
		} else {
			dirs = append(dirs, dir)
		}
	}
	var kept []string
	for _, dir := range slices.Concat(dirs, []string{"/usr/local/bin", "/usr/bin", "/bin"}, shims) {
		if !slices.Contains(kept, dir) && (b.visible(dir) || b.holdsLink(dir)) {
			kept = append(kept, dir)
		}
	}
	b.env["PATH"] = strings.Join(kept, string(filepath.ListSeparator))
}

// linkPrograms keeps the links to readable programs in a folder that is not
// itself readable, such as ~/.local/bin.
func (b *builder) linkPrograms(dir string) {
	at, ok := b.trusted(dir)
	if !ok || b.effects.ToolchainPaths.Contains(hostpath.ToToken(at.Path), true) {
		return
	}
	for _, path := range entries(dir, "*") {
		b.visible(path)
	}
}

func (b *builder) holdsLink(dir string) bool {
	at, _ := b.view.Resolve(dir)
	return slices.ContainsFunc(slices.Collect(maps.Keys(b.out.Links)), func(link string) bool { return filepath.Dir(link) == at.Path })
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

// pass copies those of the host's variables that are set.
func (b *builder) pass(names ...string) {
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			b.env[name] = withoutCredentials(value)
		}
	}
}

// passPaths copies those that name something visible.
func (b *builder) passPaths(names ...string) {
	for _, name := range names {
		if path := os.Getenv(name); b.visible(path) {
			b.env[name] = path
		}
	}
}
