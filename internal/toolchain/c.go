package toolchain

import (
	"path/filepath"
	"slices"
)

func cReads(h *Host, compiler string) []string {
	prefix := prefixOf(compiler)
	return h.installation(prefix, under(prefix, "lib/gcc", "libexec/gcc", "lib/clang")...)
}

func cHelpers(h *Host, compiler string) []string {
	paths := under(prefixOf(compiler), "lib/gcc", "libexec/gcc") // cc1, collect2, lto1
	for _, name := range []string{"as", "ld", "ld.bfd", "ld.gold", "ld.lld"} {
		paths = slices.Concat(paths, h.Program(name), under(filepath.Dir(compiler), name))
	}
	return paths
}

func configureC(b *builder) { b.pass("CC", "CXX") }
