package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func pythonReads(h *Host, command string) []string {
	prefix, name := prefixOf(command), filepath.Base(command)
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
	// The command may be a link from a virtual environment outside the workspace.
	for _, venv := range h.prefixesWith("pyvenv.cfg") {
		paths = append(paths, under(venv, "pyvenv.cfg", "bin", "lib", "lib64", "include")...)
	}
	return paths
}

var pipSettings = []string{"index-url", "extra-index-url", "trusted-host", "find-links", "no-index", "timeout", "disable-pip-version-check"}

func configurePython(b *builder) {
	files := []string{
		"/etc/pip.conf", filepath.Join(b.home, ".pip", "pip.conf"),
		filepath.Join(b.folder("XDG_CONFIG_HOME", ".config"), "pip", "pip.conf"), os.Getenv("PIP_CONFIG_FILE"),
	}
	variable := func(key string) string { return "PIP_" + strings.ToUpper(strings.ReplaceAll(key, "-", "_")) }
	for _, file := range files {
		for _, s := range settings(b.read(file), true) {
			if (s.section == "global" || s.section == "install") && slices.Contains(pipSettings, strings.ReplaceAll(s.key, "_", "-")) {
				b.env[variable(s.key)] = withoutCredentials(strings.TrimSpace(s.value))
			}
		}
	}
	for _, key := range pipSettings {
		b.pass(variable(key))
	}
	b.env["PIP_CONFIG_FILE"] = os.DevNull // pip gives up on a file that is there and denied
	b.pass("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")
	b.passPaths("VIRTUAL_ENV")
	if base := filepath.Join(b.home, ".local"); b.visible(filepath.Join(base, "lib")) {
		b.env["PYTHONUSERBASE"] = base
	}
	if dir := filepath.Join(b.folder("XDG_DATA_HOME", ".local/share"), "uv", "python"); b.visible(dir) {
		b.env["UV_PYTHON_INSTALL_DIR"] = dir
	}
}
