package toolchain

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
)

// A manager is a version manager that puts a folder of shims on PATH: pyenv,
// its relatives, or asdf. A shim is a shell script that starts a dozen other
// programs, so the version that it would choose is worked out here.
type manager struct {
	root string
	// tools holds, by each tool's folder, the folders of its versions.
	tools map[string][]string
	// family is "pyenv" or the like, and "" for asdf.
	family string
}

var versionFiles = map[string]string{
	"pyenv": ".python-version", "nodenv": ".node-version", "goenv": ".go-version", "rbenv": ".ruby-version",
	"jenv": ".java-version",
}

// managerOf returns nil unless an entry of PATH is a manager's shims.
func (h *Host) managerOf(dir string) *manager {
	m, known := h.managers[dir]
	if known || filepath.Base(dir) != "shims" {
		return m
	}
	if root, ok := h.trusted(filepath.Dir(dir)); ok && !h.isShared(root.Path) {
		family := strings.TrimPrefix(filepath.Base(filepath.Dir(dir)), ".")
		if dir == filepath.Join(os.Getenv("PYENV_ROOT"), "shims") {
			family = "pyenv"
		}
		tools := under(root.Path, "versions")
		if versionFiles[family] == "" {
			family = ""
			tools = entries(filepath.Join(root.Path, "installs"), "*")
		}
		if len(tools) > 0 {
			m = &manager{root.Path, map[string][]string{}, family}
		}
		for _, tool := range tools {
			m.tools[tool] = entries(tool, "*")
		}
	}
	h.managers[dir] = m
	return m
}

// versions returns the folder of every installed version.
func (m *manager) versions() []string {
	return slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(m.tools))...)))
}

// bins returns the folders in which these versions may keep their commands.
func (m *manager) bins(versions []string) []string {
	var dirs []string
	for _, version := range versions {
		dirs = append(dirs, filepath.Join(version, "bin"))
		if filepath.Base(filepath.Dir(version)) == "golang" {
			dirs = append(dirs, filepath.Join(version, "go", "bin"))
		}
	}
	return dirs
}

// chosen returns the installed versions that the shims would use in the workspace.
func (h *Host) chosen(m *manager) []string {
	var versions []string
	for _, tool := range slices.Sorted(maps.Keys(m.tools)) {
		for _, name := range h.wantedVersions(m, filepath.Base(tool)) {
			if version := newestMatch(m.tools[tool], name); version != "" {
				versions = append(versions, version)
			}
		}
	}
	return versions
}

func (h *Host) wantedVersions(m *manager, tool string) []string {
	variable, file := m.family, versionFiles[m.family]
	fallback := filepath.Join(m.root, "version")
	if m.family == "" {
		variable = "asdf_" + strings.ReplaceAll(tool, "-", "_")
		file = ".tool-versions"
		fallback = filepath.Join(h.home, file)
	}
	if names := os.Getenv(strings.ToUpper(variable) + "_VERSION"); names != "" {
		return strings.Fields(strings.ReplaceAll(names, ":", " "))
	}
	for _, path := range append(upwards(h.workspace, file), fallback) {
		text, _ := disk.ReadFile(path) // most are absent
		var names []string
		for line := range strings.Lines(text) {
			line, _, _ = strings.Cut(line, "#")
			if fields := strings.Fields(line); m.family != "" {
				names = append(names, fields...)
			} else if len(fields) > 1 && fields[0] == tool {
				names = fields[1:]
			}
		}
		if len(names) > 0 {
			return names[:min(len(names), 32)] // the workspace chose how many
		}
	}
	return nil
}

// upwards returns the path of a file in dir and in each folder above it.
func upwards(dir, file string) []string {
	var paths []string
	for last := ""; dir != last; last, dir = dir, filepath.Dir(dir) {
		paths = append(paths, filepath.Join(dir, file))
	}
	return paths
}

// newestMatch returns the version of that name, or the newest that it is short
// for, as "3.12" is for "3.12.1".
func newestMatch(versions []string, name string) string {
	var matches []string
	for _, version := range versions {
		if filepath.Base(version) == name {
			return version
		}
		rest, ok := strings.CutPrefix(filepath.Base(version), name+".")
		if ok && strings.Trim(rest, "0123456789.") == "" {
			matches = append(matches, version)
		}
	}
	if len(matches) == 0 {
		return ""
	}
	return slices.MaxFunc(matches, func(a, b string) int {
		return slices.CompareFunc(strings.Split(a, "."), strings.Split(b, "."), func(x, y string) int {
			return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
		})
	})
}
