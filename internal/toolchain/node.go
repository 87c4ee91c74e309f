package toolchain

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func nodeReads(h *Host, command string) []string {
	// npm and its like are scripts in the global packages.
	if before, _, ok := strings.Cut(command, "/node_modules/"); ok {
		return []string{before + "/node_modules"}
	}
	prefix := prefixOf(command)
	paths := h.installation(prefix, under(prefix, "lib/node_modules", "include/node")...)
	for _, global := range h.prefixesWith("lib/node_modules") {
		paths = append(paths, filepath.Join(global, "lib", "node_modules"))
	}
	return paths
}

func configureNode(b *builder) {
	files := []string{"/etc/npmrc"}
	for _, node := range b.Program("node") {
		files = append(files, filepath.Join(prefixOf(node), "etc", "npmrc"))
	}
	kept := map[string]string{"update-notifier": "false"}
	for _, file := range append(files, filepath.Join(b.home, ".npmrc"), os.Getenv("NPM_CONFIG_USERCONFIG")) {
		for _, s := range settings(b.read(file), false) {
			isScope := strings.HasPrefix(s.key, "@") && strings.HasSuffix(s.key, ":registry")
			if isScope || slices.Contains([]string{"registry", "ignore-scripts", "audit", "fund", "save-exact", "legacy-peer-deps"}, s.key) {
				kept[s.key] = withoutCredentials(s.value)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(kept)) {
		b.out.Files[".npmrc"] += key + "=" + kept[key] + "\n"
	}
	b.pass("npm_config_registry", "NPM_CONFIG_REGISTRY", "COREPACK_NPM_REGISTRY", "YARN_NPM_REGISTRY_SERVER")
	b.env["npm_config_cache"] = b.cacheDir("npm")
}
