package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/writlet/writlet/internal/disk"
)

func pythonReads(h *Host, command string) []string {
	prefix := prefixOf(command)
	name := filepath.Base(command)
	if name == "uv" {
		return []string{filepath.Join(h.folder("XDG_DATA_HOME", ".local/share"), "uv", "python")}
	}
	if !strings.HasPrefix(name, "python") {
		return nil
	}
	// Debian keeps part of the standard library in /etc.
	paths := append(entries(filepath.Join(h.home, ".local", "lib"), "python*"), filepath.Join("/etc", name))
	paths = append(paths, h.installation(prefix, under(prefix, "lib/"+name, "lib64/"+name)...)...)
	paths = append(paths, under(prefix, "ssl/cacert.pem", "ssl/cert.pem")...) // conda's
	// The command may be a symlink from a virtual environment outside the workspace.
	for _, venv := range h.prefixesWith("pyvenv.cfg") {
		paths = append(paths, under(venv, "pyvenv.cfg", "bin", "lib", "lib64", "include")...)
	}
	return paths
}

var pipFilter = filter{
	program: "pip",
	text: strings.Fields(`index-url extra-index-url trusted-host find-links timeout default-timeout only-binary
		no-binary constraint build-constraint upgrade-strategy progress-bar root-user-action use-feature
		use-deprecated uploaded-prior-to`),
	hosts: strings.Fields(`*cert proxy cache-dir config-file log* keyring-provider`),
}

var uvFilter = filter{
	program: "uv",
	text: strings.Fields(`index index.* *index-url default-index index-strategy find-links resolution prerelease
		fork-strategy exclude-newer* link-mode python python-preference python-downloads required-version
		project-environment add-bounds no-build-package no-binary-package *constraint override torch-backend
		allow-insecure-host pip.*index-url pip.only-binary pip.no-binary`),
	hosts: strings.Fields(`*-dir config-file *proxy keyring-provider publish-* *-username *-password run-* internal-*`),
}

// configurePip hands pip its settings as variables, so that no file is needed.
func (b *builder) configurePip() {
	files := []string{"/etc/xdg/pip/pip.conf", "/etc/pip.conf"}
	files = append(files, filepath.Join(b.home, ".pip", "pip.conf"), filepath.Join(b.configHome(), "pip", "pip.conf"))
	if found := b.Program("python3"); len(found) == 1 {
		files = append(files, filepath.Join(prefixOf(found[0]), "pip.conf"))
	}
	files = append(files, os.Getenv("PIP_CONFIG_FILE"))
	if os.Getenv("PIP_CONFIG_FILE") == os.DevNull {
		files = nil
	}
	var all []setting
	for _, file := range files {
		all = append(all, settings(b.readSettings("pip", file), true)...)
	}
	// That of the project's environment, which pip would read last.
	if at, err := b.view.Resolve(filepath.Join(b.environment(), "pip.conf")); err == nil && b.canRead(at) {
		text, _ := disk.ReadFile(at.Path) // most have none
		all = append(all, settings(text, true)...)
	}
	for _, section := range []string{"global", "install"} {
		for _, s := range all {
			key := strings.ReplaceAll(strings.ToLower(s.key), "_", "-")
			if s.section != "global" && s.section != "install" {
				b.omit("pip", s.section+"."+key)
			} else if value, ok := b.portable(pipFilter, key, strings.TrimSpace(s.value)); ok && s.section == section {
				b.env["PIP_"+strings.ToUpper(strings.ReplaceAll(key, "-", "_"))] = value
			}
		}
	}
	b.passSettings(pipFilter, "PIP_")
	b.env["PIP_CONFIG_FILE"] = os.DevNull // pip gives up on a file that is there and denied
}

// environment returns the virtual environment that is active, or else the usual one.
func (b *builder) environment() string {
	return cmp.Or(os.Getenv("VIRTUAL_ENV"), filepath.Join(b.workspace, ".venv"))
}

func configurePython(b *builder) {
	b.configurePip()
	uvFile := cmp.Or(os.Getenv("UV_CONFIG_FILE"), filepath.Join(b.configHome(), "uv", "uv.toml"))
	if !b.exists(uvFile) && b.exists("/etc/uv/uv.toml") {
		uvFile = "/etc/uv/uv.toml"
	}
	b.writeSettings("uv", ".config/uv/uv.toml", b.tomlSettings(uvFilter, uvFile))
	b.passSettings(uvFilter, "UV_")
	b.pass("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "PYTHONHASHSEED", "PYTHONOPTIMIZE")
	b.pass("PYTHONWARNINGS", "PYTHONUTF8", "PYTHONIOENCODING", "PYTHONNOUSERSITE", "PYTHONSAFEPATH", "PYTHONDEVMODE")
	b.pass("PYTHONFAULTHANDLER", "PYTEST_ADDOPTS", "POETRY_VIRTUALENVS_IN_PROJECT", "POETRY_VIRTUALENVS_CREATE")
	b.passPaths("VIRTUAL_ENV")
	if base := filepath.Join(b.home, ".local"); b.visible(filepath.Join(base, "lib")) {
		b.env["PYTHONUSERBASE"] = base
	}
	if dir := filepath.Join(b.folder("XDG_DATA_HOME", ".local/share"), "uv", "python"); b.visible(dir) {
		b.env["UV_PYTHON_INSTALL_DIR"] = dir
	}
}
