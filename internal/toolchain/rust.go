package toolchain

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

func (h *Host) cargoHome() string  { return h.folder("CARGO_HOME", ".cargo") }
func (h *Host) rustupHome() string { return h.folder("RUSTUP_HOME", ".rustup") }

// Cargo's own folder holds its credentials, so only these parts are granted.
func rustReads(h *Host, command string) []string {
	prefix := prefixOf(command)
	paths := slices.Concat(under(h.cargoHome(), "bin", "registry", "git"), under(h.rustupHome(), "toolchains", "settings.toml"))
	return append(paths, h.installation(prefix, filepath.Join(prefix, "lib", "rustlib"))...)
}

func rustHelpers(h *Host, command string) []string {
	paths := slices.Concat(under(h.rustupHome(), "toolchains"), under(prefixOf(command), "lib/rustlib"), h.Program("rustc"), h.Program("rustdoc"))
	for _, linker := range h.Program("cc") {
		paths = append(append(paths, linker), cHelpers(h, linker)...)
	}
	return paths
}

func configureRust(b *builder) {
	if b.visible(b.rustupHome()) {
		// rustup writes beside its toolchains, so it gets a folder of its own.
		b.out.HomeLinks[".rustup/toolchains"] = filepath.Join(b.rustupHome(), "toolchains")
		b.out.Files[".rustup/settings.toml"] = b.read(filepath.Join(b.rustupHome(), "settings.toml"))
		b.env["RUSTUP_HOME"], b.env["RUSTUP_AUTO_INSTALL"] = filepath.Join(b.privateHome, ".rustup"), "0"
	}
	b.pass("RUSTUP_TOOLCHAIN", "RUST_BACKTRACE")
	b.env["CARGO_HOME"] = filepath.Join(b.privateHome, ".cargo")
	for _, name := range []string{"registry", "git"} {
		downloads := filepath.Join(b.cargoHome(), name)
		if b.online() || !b.visible(downloads) {
			downloads = b.cacheDir("cargo-" + name)
		}
		b.out.HomeLinks[".cargo/"+name] = downloads
	}
	text := cmp.Or(b.read(filepath.Join(b.cargoHome(), "config")), b.read(filepath.Join(b.cargoHome(), "config.toml")))
	b.out.Files[".cargo/config.toml"] = cargoSources(text)
}

var (
	cargoSettings = map[string][]string{"source": {"replace-with", "registry"}, "registries": {"index", "protocol"}, "registry": {"default"}}
	tomlString    = regexp.MustCompile(`^("[^"\\]+"|'[^']+')`)
)

// cargoSources keeps the part of cargo's settings that says where crates come from.
func cargoSources(text string) string {
	var b strings.Builder
	last := ""
	for _, s := range settings(text, false) {
		table, _, _ := strings.Cut(s.section, ".")
		value := tomlString.FindString(s.value)
		if value == "" || !slices.Contains(cargoSettings[table], s.key) {
			continue
		}
		if s.section != last {
			b.WriteString("[" + s.section + "]\n")
		}
		last = s.section
		b.WriteString(s.key + " = " + withoutCredentials(value) + "\n")
	}
	return b.String()
}
