package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
)

func (h *Host) cargoHome() string  { return h.folder("CARGO_HOME", ".cargo") }
func (h *Host) rustupHome() string { return h.folder("RUSTUP_HOME", ".rustup") }

// Cargo's own folder holds its credentials, so only these parts are granted.
func rustReads(h *Host, command string) []string {
	prefix := prefixOf(command)
	paths := slices.Concat(under(h.cargoHome(), "bin", "registry", "git"),
		under(h.rustupHome(), "toolchains", "settings.toml"))
	return append(paths, h.installation(prefix, filepath.Join(prefix, "lib", "rustlib"))...)
}

func rustHelpers(h *Host, command string) []string {
	paths := slices.Concat(under(h.rustupHome(), "toolchains"), under(prefixOf(command), "lib/rustlib"),
		h.Program("rustc"), h.Program("rustdoc"))
	for _, linker := range h.Program("cc") {
		paths = append(append(paths, linker), cHelpers(h, linker)...)
	}
	return paths
}

var cargoFilter = filter{
	program: "cargo",
	text: strings.Fields(`alias.* build.target build.rust*flags build.jobs build.warnings profile.* resolver.* term.*
		cargo-new.* future-incompat-report.* unstable.* target.*.linker target.*.runner target.*.rust*flags
		source.*.replace-with source.*.registry registries.*.index registries.*.protocol registry.default`),
	// A wrapper is nearly always a cache, which changes no result.
	hosts: strings.Fields(`http.* net.ssh.* *.token *credential* build.*wrapper install.root doc.browser`),
}

func configureRust(b *builder) {
	// The host's folders of these names may be shown in the home, so these are apart.
	const cargo, rustup = ownFolder + "/.cargo", ownFolder + "/.rustup"
	if b.visible(b.rustupHome()) {
		// rustup writes beside its toolchains, so it gets a folder of its own.
		b.out.HomeLinks[rustup+"/toolchains"] = filepath.Join(b.rustupHome(), "toolchains")
		b.out.Files[rustup+"/settings.toml"] = b.read(filepath.Join(b.rustupHome(), "settings.toml"))
		b.env["RUSTUP_HOME"], b.env["RUSTUP_AUTO_INSTALL"] = filepath.Join(b.privateHome, rustup), "0"
	}
	b.pass("RUSTUP_TOOLCHAIN", "RUSTFLAGS", "RUSTDOCFLAGS", "RUSTC_BOOTSTRAP", "RUST_TEST_THREADS")
	b.pass("CARGO_ENCODED_RUSTFLAGS", "CARGO_INCREMENTAL", "CARGO_NET_OFFLINE")
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); matchesAny(cargoVariables, name) {
			b.pass(name)
		}
	}
	b.env["CARGO_HOME"] = filepath.Join(b.privateHome, cargo)
	if b.canWrite(b.cargoHome()) {
		b.env["CARGO_INSTALL_ROOT"] = b.cargoHome()
	}
	for _, name := range []string{"registry", "git"} {
		downloads := filepath.Join(b.cargoHome(), name)
		if b.online() || !b.visible(downloads) {
			downloads = b.cacheDir("cargo-" + name)
		}
		b.out.HomeLinks[cargo+"/"+name] = downloads
	}
	file := filepath.Join(b.cargoHome(), "config")
	if !b.exists(file) {
		file += ".toml"
	}
	b.out.Files[cargo+"/config.toml"] = b.tomlSettings(cargoFilter, file)
	if dir := os.Getenv("CARGO_TARGET_DIR"); dir != "" && b.canWrite(disk.From(b.workspace, dir)) {
		b.env["CARGO_TARGET_DIR"] = dir
	} else if dir != "" {
		b.omit("cargo", "CARGO_TARGET_DIR")
	}
}

var cargoVariables = strings.Fields(`CARGO_BUILD_TARGET CARGO_BUILD_JOBS CARGO_BUILD_RUST*FLAGS CARGO_PROFILE_*
	CARGO_TERM_* CARGO_RESOLVER_* CARGO_TARGET_*_LINKER CARGO_TARGET_*_RUNNER CARGO_TARGET_*_RUSTFLAGS
	CARGO_REGISTRIES_*_INDEX CARGO_REGISTRIES_*_PROTOCOL CARGO_REGISTRY_DEFAULT`)
