package toolchain

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
)

// goRoot returns "" if the command does not sit in a Go installation.
func (h *Host) goRoot(command string) string {
	for _, root := range []string{os.Getenv("GOROOT"), prefixOf(command)} {
		if h.exists(filepath.Join(root, "pkg", "tool")) {
			return root
		}
	}
	return ""
}

// goSetting returns what "go env" would, short of its built-in defaults.
func (h *Host) goSetting(name, command string) string {
	if value := os.Getenv(name); value != "" {
		return value
	}
	user := cmp.Or(os.Getenv("GOENV"), filepath.Join(h.folder("XDG_CONFIG_HOME", ".config"), "go", "env"))
	value := ""
	for _, s := range settings(h.read(filepath.Join(h.goRoot(command), "go.env"))+"\n"+h.read(user), false) {
		if s.key == name {
			value = s.value
		}
	}
	return value
}

// goFolders returns the module cache, and where "go install" puts programs.
func (h *Host) goFolders(command string) (modules, bin string) {
	gopath := append(filepath.SplitList(h.goSetting("GOPATH", command)), filepath.Join(h.home, "go"))[0]
	return cmp.Or(h.goSetting("GOMODCACHE", command), filepath.Join(gopath, "pkg", "mod")),
		cmp.Or(h.goSetting("GOBIN", command), filepath.Join(gopath, "bin"))
}

func goReads(h *Host, command string) []string {
	modules, bin := h.goFolders(command)
	paths := []string{h.goRoot(command), modules}
	if filepath.Base(filepath.Dir(bin)) == "go" { // a GOBIN such as ~/bin holds the user's own scripts
		paths = append(paths, bin)
	}
	return paths
}

func goHelpers(h *Host, command string) []string {
	return under(h.goRoot(command), "pkg/tool", "bin")
}

// All that "go help environment" lists, but for folders, logins and cache programs.
var goSettings = strings.Fields(`GOPROXY GONOPROXY GOPRIVATE GOSUMDB GONOSUMDB GOINSECURE GOVCS GOTOOLCHAIN GOFLAGS
	GOEXPERIMENT GO111MODULE GOWORK GODEBUG GOFIPS140 GO_EXTLINK_ENABLED GOOS GOARCH GO386 GOAMD64 GOARM GOARM64 GOMIPS
	GOMIPS64 GOPPC64 GORISCV64 GOWASM CGO_ENABLED CGO_CFLAGS CGO_CPPFLAGS CGO_CXXFLAGS CGO_FFLAGS CGO_LDFLAGS
	CGO_CFLAGS_ALLOW CGO_CFLAGS_DISALLOW CGO_CPPFLAGS_ALLOW CGO_CPPFLAGS_DISALLOW CGO_CXXFLAGS_ALLOW
	CGO_CXXFLAGS_DISALLOW CGO_FFLAGS_ALLOW CGO_FFLAGS_DISALLOW CGO_LDFLAGS_ALLOW CGO_LDFLAGS_DISALLOW
	AR CC CXX FC GCCGO PKG_CONFIG`)

func configureGo(b *builder) {
	found := b.Program("go")
	if len(found) == 0 {
		return
	}
	command := found[0]
	for _, name := range goSettings {
		b.set("go", name, b.goSetting(name, command))
	}
	b.configureGoPath(command)
	b.passPaths("GOROOT")
	b.env["GOCACHE"] = b.cacheDir(GoCacheDir)
	b.out.GoCache = b.goCache(command)
	b.configureGoModules(command)
	b.out.Files[".config/go/telemetry/mode"] = "off\n" // or each run starts a process to upload it
	// Go uses these two if they are on PATH, and fails if it then may not.
	if !b.mayRun("git") {
		b.env["GOFLAGS"] = strings.TrimSpace(b.env["GOFLAGS"] + " -buildvcs=false")
	}
	if !b.mayRun("gcc") && !b.mayRun("clang") {
		b.env["CGO_ENABLED"] = "0"
	}
}

// configureGoPath has "go install" put programs where the user's would, if that is
// granted. Otherwise GOPATH is private.
func (b *builder) configureGoPath(command string) {
	b.env["GOPATH"] = filepath.Join(b.privateHome, ownFolder, "go")
	if !b.overlapsGrant("go") {
		b.env["GOPATH"] = filepath.Join(b.privateHome, "go")
	}
	_, bin := b.goFolders(command)
	switch {
	case !b.canWrite(bin):
	case b.goSetting("GOBIN", command) == "" && b.canWrite(filepath.Dir(bin)):
		b.env["GOPATH"] = filepath.Dir(bin) // Go refuses to install for another system into GOBIN
	default:
		b.env["GOBIN"] = bin
	}
}

// configureGoModules lets a command that can download use the host's module
// cache as its first proxy. Private modules bypass proxies, and cannot be
// downloaded without credentials, so with those the host's cache stays in use.
func (b *builder) configureGoModules(command string) {
	modules, _ := b.goFolders(command)
	held := b.visible(modules)
	if held && (!b.online() || b.env["GOPRIVATE"]+b.env["GONOPROXY"] != "" || b.env["GOPROXY"] == "") {
		b.env["GOMODCACHE"] = modules
		return
	}
	b.env["GOMODCACHE"] = b.cacheDir("go-mod")
	b.env["GOFLAGS"] = strings.TrimSpace(b.env["GOFLAGS"] + " -modcacherw") // so that the cache can be pruned
	if held {
		modules = b.takeModulesPath(modules, command)
		local := url.URL{Scheme: "file", Path: filepath.ToSlash(filepath.Join(modules, "cache", "download"))}
		b.env["GOPROXY"] = local.String() + "," + b.env["GOPROXY"]
	}
}

// takeModulesPath has the path of the host's module cache lead to the sandbox's, if it can,
// and returns where the host's then is. A package's folder is part of its action, so at
// another path nothing that the host has compiled of a module would be of use.
func (b *builder) takeModulesPath(modules, command string) string {
	const aside = "/.writlet/host-modules"
	at, _ := b.trusted(modules)
	path, paths := disk.ToToken(at.Path), b.effects.ToolchainPaths
	isAlone := slices.Contains(paths.Roots(), path+"/") && b.effects.Read.Covers(path) == capability.None
	if !b.HasOwnRoot || !isAlone || paths.Covers(path) != capability.Whole || disk.Within(at.Path, command) {
		return modules
	}
	b.out.Moved[at.Path] = aside
	b.out.Links[at.Path] = b.env["GOMODCACHE"]
	b.env["GOMODCACHE"] = modules
	return aside
}
