package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/defaults"
	"github.com/writlet/writlet/internal/disk"
)

var installed, certificateFolders = defaults.Installed, defaults.CertificateFolders

func (h *Host) system() []disk.Place {
	var places []disk.Place
	for _, path := range defaults.SystemPaths {
		at, err := h.view.Resolve(path)
		if err != nil || at.Info == nil || !isPublic(at.Info) {
			continue
		}
		// A symlink in the workspace must not choose what is granted outside it.
		if _, through := at.SymlinkIn(h.workspace); !through || disk.Within(h.workspace, at.Path) {
			places = append(places, at)
		}
	}
	return places
}

func isPublic(info os.FileInfo) bool { return info.Mode().Perm()&0o004 != 0 }

var certificateVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT",
	"CARGO_HTTP_CAINFO",
}

// certificates returns the user's own bundles, except any that holds a key too.
func (h *Host) certificates() []string {
	var files []string
	for _, variable := range certificateVariables {
		if file := os.Getenv(variable); file != "" && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return slices.DeleteFunc(files, func(file string) bool {
		if slices.Contains(certificateFolders, filepath.Dir(file)) {
			return true // granted or hidden with its folder
		}
		text := h.read(file)
		return !strings.Contains(text, "CERTIFICATE-----") || strings.Contains(text, "PRIVATE KEY-----")
	})
}

// privateFiles returns the files in a folder that not everyone may read, such
// as a server's key that is kept with its certificate.
func privateFiles(dir string) []string {
	var files []string
	list, _ := os.ReadDir(dir)
	for _, entry := range list {
		if !entry.Type().IsRegular() {
			continue
		}
		if info, err := entry.Info(); err != nil || !isPublic(info) {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	return files
}

// managedSettings returns the settings files among the managers' versions.
func (h *Host) managedSettings() []string {
	names := []string{"pip.conf", "etc/npmrc", "credentials", "credentials.toml", "config.toml"}
	var files []string
	for _, dir := range h.path {
		m := h.managers[dir]
		if m == nil {
			continue
		}
		for _, version := range m.versions() {
			files = append(files, h.existing(under(version, names...))...)
		}
	}
	return files
}

// homebrew returns the rest of the tree that a command from Homebrew links against.
func homebrew(command string) []string {
	prefix, _, ok := strings.Cut(command, "/Cellar/")
	if !ok {
		return nil
	}
	return under(prefix, "Cellar", "opt", "bin", "lib", "include", "share")
}

// prefixesWith returns the folders that hold both an entry of PATH and the marker.
func (h *Host) prefixesWith(marker string) []string {
	var prefixes []string
	for _, dir := range h.path {
		prefix := filepath.Dir(dir)
		if filepath.Base(dir) == "bin" && h.exists(filepath.Join(prefix, marker)) && prefix != h.home {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

// installation returns the parts of what is installed at prefix, if it has the
// marker that shows whose it is. Where other things are installed too, as in
// ~/.local, it returns the marker alone.
func (h *Host) installation(prefix string, markers ...string) []string {
	markers = slices.DeleteFunc(markers, func(path string) bool { return !h.exists(path) })
	if len(markers) == 0 || h.isShared(prefix) {
		return markers
	}
	return under(prefix, installed...)
}
