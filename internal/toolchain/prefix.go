package toolchain

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
)

// Needs returns, as roots in a token's form, what must be readable for a program on PATH
// to run: its own installation and its interpreter's, less what the system has anyway.
// It takes a real path, and returns nil for one that no name on PATH stands for.
func (h *Host) Needs(program string) []string {
	system := h.system()
	inSystem := func(path string) bool {
		return slices.ContainsFunc(system, func(s disk.Place) bool { return disk.Within(s.Path, path) })
	}
	if at, ok := h.trusted(program); !ok || !isProgram(at) || inSystem(program) {
		return nil
	}
	var roots []string
	for _, path := range h.installedWith(program) {
		if at, ok := h.trusted(path); ok && !h.isShared(at.Path) && !inSystem(at.Path) {
			roots = append(roots, at.Root())
		}
	}
	roots = slices.Compact(slices.Sorted(slices.Values(roots)))
	return slices.DeleteFunc(slices.Clone(roots), func(root string) bool {
		return slices.ContainsFunc(roots, func(dir string) bool {
			return dir != root && strings.HasSuffix(dir, "/") && strings.HasPrefix(root, dir)
		})
	})
}

func (h *Host) installedWith(program string) []string {
	name := h.nameOnPath(program)
	if name == "" {
		return nil
	}
	var paths []string
	for _, version := range h.Program(name) { // a shim stands for several
		paths = append(paths, h.prefixParts(version)...)
		for _, interpreter := range h.interpreters(version) {
			// A virtual environment is known by the symlink to its Python.
			if venv := prefixOf(interpreter); h.exists(filepath.Join(venv, "pyvenv.cfg")) {
				paths = append(paths, h.prefixParts(interpreter)...)
			}
			for _, path := range h.existing([]string{interpreter}) {
				paths = append(paths, h.prefixParts(path)...)
			}
		}
	}
	return paths
}

// nameOnPath returns a name that leads to a real path or stands for it, or "".
func (h *Host) nameOnPath(program string) string {
	names := []string{filepath.Base(program)}
	for _, dir := range h.path {
		for _, path := range entries(dir, "*") {
			names = append(names, filepath.Base(path))
		}
	}
	for _, name := range names {
		isIt := func(c command) bool { return c.Path == program }
		if slices.ContainsFunc(h.lookUp(name), isIt) || slices.Contains(h.Program(name), program) {
			return name
		}
	}
	return ""
}

// prefixParts returns a program, and what was installed with it. Of a folder that many
// things share, such as ~/.local, that is the program alone.
func (h *Host) prefixParts(program string) []string {
	if before, _, ok := strings.Cut(program, "/node_modules/"); ok {
		return []string{before + "/node_modules"}
	}
	dir, prefix := filepath.Dir(program), prefixOf(program)
	switch {
	case prefix == "/opt":
		return []string{dir}
	case !slices.Contains(installed, filepath.Base(dir)) || h.isShared(prefix):
		return []string{program}
	}
	parts := append(under(prefix, installed...), under(prefix, "pyvenv.cfg", "ssl/cacert.pem", "ssl/cert.pem")...)
	return append(parts, homebrew(program)...)
}
