package toolchain

import (
	"path/filepath"
	"slices"

	"github.com/writlet/writlet/internal/disk"
)

// Uses reports whether commands that ran these programs and read these files
// made use of a toolchain. The paths are real ones of the host.
func (h *Host) Uses(name string, programs, reads []string) bool {
	for _, command := range presets[name].commands {
		if slices.ContainsFunc(h.Program(command), func(path string) bool { return slices.Contains(programs, path) }) {
			return true
		}
	}
	// What the system's folders hold is there without any toolchain.
	system := h.system()
	used := slices.Concat(programs, reads)
	for _, path := range h.reads(presets[name]) {
		at, ok := h.trusted(path)
		holdsIt := func(s disk.Place) bool { return disk.Within(s.Path, at.Path) }
		if !ok || h.isShared(at.Path) || slices.ContainsFunc(system, holdsIt) {
			continue
		}
		if slices.ContainsFunc(used, func(file string) bool { return disk.Within(at.Path, file) }) {
			return true
		}
	}
	return false
}

// NameOf returns a name on PATH that stands for a real path, preferring one that
// people use: "python3" for python3.12. It returns "" if it knows none.
func (h *Host) NameOf(program string) string {
	names := []string{"sh"}
	for _, name := range Names() {
		names = append(names, presets[name].commands...)
	}
	for _, name := range append(names, filepath.Base(program)) {
		if slices.Contains(h.Program(name), program) {
			return name
		}
	}
	return ""
}
