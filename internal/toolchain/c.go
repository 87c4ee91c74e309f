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

func configureC(b *builder) {
	b.pass("CC", "CXX", "CPP", "AR", "AS", "LD", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS")
	b.pass("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "CROSS_COMPILE", "ARCH")
	b.pass("PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR", "PKG_CONFIG_SYSROOT_DIR")
	b.pass("CMAKE_BUILD_TYPE", "CMAKE_GENERATOR", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE")
	b.pass("CMAKE_BUILD_PARALLEL_LEVEL", "ASAN_OPTIONS", "LSAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS")
}
