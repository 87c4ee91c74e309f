# shellcheck shell=bash
# What the release scripts know of this repository's modules.

library=github.com/writlet/writlet

# adapters prints the folder of each published module but the library.
adapters() { git ls-files 'tools/*/go.mod' 'provenance/*/go.mod' | xargs -n 1 dirname; }

# version_of prints a commit's pseudo-version.
version_of() {
	TZ=UTC git show --no-patch --no-show-signature --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=v0.0.0-%cd-%h "$1^{commit}"
}
