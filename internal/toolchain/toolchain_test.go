//go:build unix

package toolchain

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// A machine is a scratch folder with a workspace "ws" and a home "home". In
// contents and variables "@/" stands for it, and "-> target" makes a symlink.
type machine struct {
	*testing.T
	root string
}

func newMachine(t *testing.T, env, files map[string]string) machine {
	m := machine{t, testenv.Dir(t)}
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		t.Setenv(name, "")
	}
	t.Setenv("HOME", m.path("home"))
	t.Setenv("GIT_CONFIG_SYSTEM", m.path("gitconfig"))
	for name, value := range env {
		t.Setenv(name, m.expand(value))
	}
	testenv.Write(t, m.root, map[string]string{"ws/README": "", "home/notes": ""})
	for name, content := range files {
		err := os.MkdirAll(filepath.Dir(m.path(name)), 0o755)
		if target, isLink := strings.CutPrefix(m.expand(content), "-> "); err == nil && isLink {
			err = os.Symlink(target, m.path(name))
		} else if err == nil {
			err = os.WriteFile(m.path(name), []byte(target), 0o755)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return m
}

func (m machine) path(name string) string   { return filepath.Join(m.root, name) }
func (m machine) expand(text string) string { return strings.ReplaceAll(text, "@/", m.root+"/") }
func (m machine) host() *Host               { return NewHost(m.path("ws")) }

func effectsOf(t *testing.T, h *Host) capability.Effects {
	t.Helper()
	roots, hidden := h.Find(h.Installed())
	var exceptions []capability.Exception
	for _, path := range hidden {
		exceptions = append(exceptions, capability.Exception{Base: "/", Pattern: pathglob.Escape(path)})
	}
	paths, err := capability.NewPathSet(roots, exceptions...)
	if err != nil {
		t.Fatal(err)
	}
	return capability.Effects{AnyProgram: true, Toolchains: h.Installed(), ToolchainPaths: paths}
}

func (m machine) expectReadable(want map[string]bool) {
	m.Helper()
	paths := effectsOf(m.T, m.host()).ToolchainPaths
	for name, readable := range want {
		if paths.Contains(m.path(name), false) != readable {
			m.Errorf("%s: readable is %v", name, !readable)
		}
	}
}

func (m machine) setup(change func(*capability.Effects)) Setup {
	m.Helper()
	e := effectsOf(m.T, m.host())
	if change != nil {
		change(&e)
	}
	setup, err := m.host().Setup(e, "/private", "/cache")
	if err != nil {
		m.Fatal(err)
	}
	return setup
}

func (m machine) expectIn(got any, parts ...string) {
	m.Helper()
	for _, part := range parts {
		if text := fmt.Sprint(got); !strings.Contains(text, m.expand(part)) {
			m.Errorf("no %q in %s", part, text)
		}
	}
}

func TestSystemHoldsNoSecrets(t *testing.T) {
	m := newMachine(t, nil, nil)
	paths := effectsOf(t, m.host()).ToolchainPaths
	shell, _ := filepath.EvalSymlinks("/bin/sh")
	if !paths.Contains(shell, false) {
		t.Errorf("%s is not among %v", shell, paths.Roots())
	}
	for _, path := range []string{
		"/etc/shadow", "/etc/ssl/private/a.key", "/etc/ssh/ssh_host_rsa_key", "/etc/gitconfig", "/etc/pip.conf",
		"/usr/local/etc/npmrc", "/usr/src/app/.env", m.path("home/notes"),
	} {
		if paths.Contains(path, false) {
			t.Errorf("%s is readable", path)
		}
	}
}

func TestKeysAmongCertificates(t *testing.T) {
	const certificate = "-----BEGIN CERTIFICATE-----\n"
	m := newMachine(t,
		map[string]string{"SSL_CERT_FILE": "@/ca.pem", "PIP_CERT": "@/both.pem", "CURL_CA_BUNDLE": "@/home"},
		map[string]string{"ca.pem": certificate, "both.pem": certificate + "-----BEGIN PRIVATE KEY-----\n"})
	m.expectReadable(map[string]bool{"ca.pem": true, "both.pem": false, "home/notes": false})
	m.expectIn(m.setup(nil).Env, "SSL_CERT_FILE=@/ca.pem")
	if err := os.Chmod(m.path("both.pem"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := privateFiles(m.root); !slices.Equal(got, []string{m.path("both.pem")}) {
		t.Errorf("private files: %v", got)
	}
}

func TestWorkspaceAddsNothing(t *testing.T) {
	files := map[string]string{
		"go/bin/go": "", "go/pkg/tool/a": "", "ws/bin/go": "-> @/go/bin/go", "ws/link": "-> @/go",
		"bin/go":                 "-> @/ws/bin/go",
		"ws/.pyenv/shims/python": "", "ws/.pyenv/versions/3": "-> @/go", "ws/script": "#!@/go/bin/go\n",
	}
	newMachine(t, map[string]string{"PATH": "@/go/bin"}, files).expectReadable(map[string]bool{"go/pkg/tool/a": true})
	m := newMachine(t, map[string]string{"PATH": ":.:bin:@/ws/bin:@/ws/link/bin:@/bin:@/ws/.pyenv/shims",
		"GOROOT": "@/ws/link"}, files)
	t.Chdir(m.path("ws"))
	roots, _ := m.host().Find(Names())
	found := slices.Concat(roots, m.host().Installed(), m.host().Program("go"),
		m.host().Helpers([]string{m.path("ws/script")}, Names()))
	if text := fmt.Sprint(found); strings.Contains(text, m.root) || len(m.host().Installed()) > 0 {
		t.Errorf("found %s", text)
	}
}

func TestSharedFoldersAreNeverGranted(t *testing.T) {
	newMachine(t, map[string]string{"PATH": "@/home/bin:@/home/.local/bin", "GOMODCACHE": "@/home/.cache"},
		map[string]string{
			"home/bin/go": "", "home/pkg/tool/a": "", "home/bin/mine": "", "home/.cache/a": "",
			"home/.local/bin/node": "", "home/.local/lib/node_modules/a": "", "home/.local/share/a": "",
		}).expectReadable(map[string]bool{
		"home/bin/go": true, "home/.local/bin/node": true, "home/.local/lib/node_modules/a": true,
		"home/notes": false, "home/bin/mine": false, "home/.cache/a": false, "home/.local/share/a": false,
	})
}

func TestPyenv(t *testing.T) {
	const versions = "home/.pyenv/versions/"
	m := newMachine(t, map[string]string{"PATH": "@/home/.pyenv/shims"}, map[string]string{
		"home/.pyenv/shims/python": "#!/bin/sh\n", "home/.pyenv/version": "2.7.1\n",
		"home/.pyenv/vars": "", versions + "2.7.1/bin/python": "", versions + "2.7.1/pip.conf": "",
		versions + "3.12.9/bin/python": "", versions + "3.12.10": "-> @/built", "built/bin/python": "",
		"other/bin/python": "",
	})
	m.expectReadable(map[string]bool{versions + "3.12.9/lib/os.py": true,
		"built/lib/os.py": true, versions + "2.7.1/pip.conf": false, "home/.pyenv/vars": false})
	if got := m.host().Program("python"); len(got) != 3 || slices.Contains(got, m.path("home/.pyenv/shims/python")) {
		t.Errorf("python stands for %v", got)
	}
	for chosen, want := range map[string]string{"": "@/" + versions + "2.7.1/bin:",
		"3.12 # short": "@/" + versions + "3.12.10/bin:", "../../../other": "/usr/"} {
		testenv.Write(t, m.root, map[string]string{"ws/.python-version": chosen})
		m.expectIn(m.setup(nil).Env, "PATH="+want, ":@/home/.pyenv/shims ", "PYENV_ROOT=@/home/.pyenv")
		m.expectReadable(map[string]bool{"other/bin/python": false})
	}
}

func TestNvm(t *testing.T) {
	const v = "home/.nvm/versions/node/v22.1.0/"
	m := newMachine(t, map[string]string{"PATH": "@/home/.nvm/current/bin:@/home/.local/bin"}, map[string]string{
		"home/.nvm/current": "-> versions/node/v22.1.0", v + "bin/node": "", v + "etc/npmrc": "",
		"home/.nvm/nvm.sh":                "",
		v + "bin/npm":                     "-> ../lib/node_modules/npm/cli.js",
		v + "lib/node_modules/npm/cli.js": "#!/usr/bin/env -S node --x\n",
		"home/.local/bin/npx":             "-> @/" + v + "bin/npm", "home/.local/bin/notes": "-> ../../notes",
	})
	m.expectReadable(map[string]bool{v + "bin/node": true, v + "lib/node_modules/a": true, v + "etc/npmrc": false,
		"home/.nvm/nvm.sh": false})
	m.expectIn(m.host().Helpers(m.host().Program("npm"), nil), "@/"+v+"bin/node", "/env")
	setup := m.setup(nil)
	m.expectIn(setup.Env, "PATH=@/home/.nvm/current/bin:@/home/.local/bin:")
	m.expectIn(setup.Links, "@/home/.nvm/current:versions/node/v22.1.0", "@/home/.local/bin/npx:")
	for _, link := range []string{v + "bin/npm", "home/.local/bin/notes"} {
		if target, ok := setup.Links[m.path(link)]; ok {
			t.Errorf("a needless link: %s to %s", link, target)
		}
	}
}

func TestAsdf(t *testing.T) {
	const installs = "home/.asdf/installs/"
	m := newMachine(t, map[string]string{"PATH": "@/home/.asdf/shims"}, map[string]string{
		"home/.asdf/shims/node": "", "home/.asdf/shims/go": "", "home/.tool-versions": "nodejs 20.0.0\ngolang 1.26.0\n",
		"ws/.tool-versions":                 "nodejs 22.0.0\n",
		installs + "nodejs/20.0.0/bin/node": "", installs + "nodejs/22.0.0/bin/node": "",
		installs + "rust/1.90.0/credentials.toml": "",
		installs + "golang/1.26.0/go/bin/go":      "", installs + "golang/1.26.0/go/pkg/tool/a": "",
		"home/go/pkg/mod/a": "",
	})
	m.expectReadable(map[string]bool{installs + "nodejs/20.0.0/bin/node": true,
		"home/go/pkg/mod/a": true, installs + "rust/1.90.0/credentials.toml": false})
	m.expectIn(m.setup(nil).Env, "PATH=@/"+installs+"golang/1.26.0/go/bin:@/"+installs+"nodejs/22.0.0/bin:",
		"ASDF_DATA_DIR=@/home/.asdf")
	m.expectIn(m.host().Helpers(m.host().Program("go"), []string{"go"}), "@/"+installs+"golang/1.26.0/go/pkg/tool/")
}

func TestSettingsComeWithoutCredentials(t *testing.T) {
	m := newMachine(t, map[string]string{"PATH": "@/bin:@/home/.cargo/bin",
		"UV_INDEX_URL": "https://uv.example.com/?token=SECRET"}, map[string]string{
		"bin/git": "", "bin/go": "", "bin/node": "", "bin/python3": "", "home/.cargo/bin/cargo": "",
		"home/.rustup/toolchains/a/bin/rustc": "",
		"home/.cargo/credentials.toml":        "", "home/.cargo/registry/a": "",
		"home/.gitconfig": "[user]\nname = Home\nemail = home@example.com\nsigningkey = SECRET\n[credential]\n" +
			"helper = SECRET\n[http]\nextraHeader = SECRET\n" +
			"[core]\nexcludesFile = ~/ignore\n[includeIf \"gitdir:ws/\"]\npath = work\n" +
			"[includeIf \"gitdir:~/other/\"]\npath = other\n[include]\npath = @/ws/git\n",
		"home/work": "[user]\nemail = work@example.com", "home/other": "[user]\nname = SECRET",
		"ws/git": "[core]\nexcludesFile = ~/other", "home/ignore": "*.swp",
		"home/.config/go/env": "GOPROXY=https://me:SECRET@go.example.com,https://me:SE/CRET@two.example.com|direct\n" +
			"GOAUTH=SECRET\n",
		"home/.npmrc": "registry=https://npm.example.com/feed@Local/\n" +
			"@a:registry=https://SECRET@a.example.com/\n//npm.example.com/:_authToken=SECRET\n_auth=SECRET\n",
		"home/.config/pip/pip.conf": "[global]\nproxy = http://me:SECRET@proxy.example.com\nextra-index-url =\n" +
			"  https://me:SECRET@a.example.com\n  https://b.example.com\n",
		"home/.cargo/config.toml": "[registries.own]\nindex = \"sparse+https://me:SECRET@crates.example.com/\" # " +
			"SECRET\ntoken = \"SECRET\"\n[env]\nindex = \"SECRET\"\n",
	})
	m.expectReadable(map[string]bool{
		"home/.cargo/registry/a": true, "home/.cargo/credentials.toml": false, "home/.cargo/config.toml": false,
		"home/.npmrc": false, "home/.gitconfig": false,
	})
	setup := m.setup(nil)
	if text := fmt.Sprint(setup); strings.Contains(text, "CRET") {
		t.Errorf("a credential is in %s", text)
	}
	m.expectIn(setup.Env, "GOPROXY=https://go.example.com,https://two.example.com|direct",
		"PIP_EXTRA_INDEX_URL=https://a.example.com https://b.example.com")
	m.expectIn(setup.Files, "Home", "work@example.com", "*.swp", "registry=https://npm.example.com/feed@Local/",
		"@a:registry=https://a.example.com/",
		"[registries.own]\nindex = \"sparse+https://crates.example.com/\"\n")
	m.expectIn(setup.HomeLinks, ".cargo/registry:@/home/.cargo/registry",
		".rustup/toolchains:@/home/.rustup/toolchains")
}

func TestDownloadsGoToTheCache(t *testing.T) {
	m := newMachine(t, map[string]string{"PATH": "@/go/bin"}, map[string]string{
		"go/bin/go": "", "go/bin/git": "", "go/bin/cargo": "", "go/pkg/tool/a": "",
		"go/go.env":         "GOPROXY=https://go.example.com\n",
		"home/go/pkg/mod/a": "", "home/.cargo/registry/a": "",
	})
	m.expectIn(m.setup(nil).Env, "GOMODCACHE=@/home/go/pkg/mod", "GOCACHE=/cache/go-build")
	online := m.setup(func(e *capability.Effects) {
		e.Net, e.AnyProgram, e.Programs = []string{"go.example.com"}, false, []string{m.path("go/bin/go")}
	})
	m.expectIn(online.Env, "GOMODCACHE=/cache/go-mod",
		"GOPROXY=file://@/home/go/pkg/mod/cache/download,https://go.example.com", "-buildvcs=false", "CGO_ENABLED=0")
	m.expectIn(online.HomeLinks, ".cargo/registry:/cache/cargo-registry")
	m.expectIn(online.CacheDirs, "go-mod", "cargo-registry")
}
