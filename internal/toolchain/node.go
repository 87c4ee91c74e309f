package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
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

var npmFilter = filter{
	program: "npm",
	text: strings.Fields(`registry @*:registry replace-registry-host omit omit?? include include?? only also
		save-prefix tag tag-version-prefix before lockfile-version install-strategy audit-level loglevel access scope
		os cpu libc script-shell message preid init-* init.* node-linker resolution-mode package-import-method
		*hoist-pattern* *release-age*`),
	hosts: strings.Fields(`_* *:_* *:username *:email *:certfile *:keyfile *proxy ca ca?? cafile cert key strict-ssl
		*cache prefix *l-prefix *-dir *config user-agent node-gyp npm-version email username browser editor viewer`),
}

var yarnFilter = filter{
	program: "yarn",
	text: strings.Fields(`registry @*:registry save-prefix init-* version-* npmRegistryServer nodeLinker
		defaultSemverRangePrefix npmMinimalAgeGate checksumBehavior`),
	hosts: strings.Fields(`npmAuth* *roxy *older prefix cafile strict-ssl enableStrictSsl
		lastUpdateCheck email username`),
}

func configureNode(b *builder) {
	files := []string{"/etc/npmrc"}
	for _, node := range b.Program("node") {
		files = append(files, filepath.Join(prefixOf(node), "etc", "npmrc"))
	}
	files = append(files, npmVariable("globalconfig"))
	files = append(files, cmp.Or(npmVariable("userconfig"), filepath.Join(b.home, ".npmrc")))
	name := b.place(".npmrc", "NPM_CONFIG_USERCONFIG")
	b.out.Files[name] = "update-notifier=false\n" + b.npmSettings(npmFilter, files...)

	pnpmFilter := npmFilter
	pnpmFilter.program = "pnpm"
	pnpm := filepath.Join(b.configHome(), "pnpm")
	rc := b.npmSettings(pnpmFilter, filepath.Join(pnpm, "rc"))
	b.writeSettings("pnpm", ".config/pnpm/rc", rc+b.pnpmStoreSetting())
	b.writeSettings("pnpm", ".config/pnpm/config.yaml",
		b.topLevel(pnpmFilter, filepath.Join(pnpm, "config.yaml"), ": "))
	b.writeSettings("yarn", ".yarnrc", b.topLevel(yarnFilter, filepath.Join(b.home, ".yarnrc"), " "))
	b.writeSettings("yarn", ".yarnrc.yml", b.topLevel(yarnFilter, filepath.Join(b.home, ".yarnrc.yml"), ": "))

	b.passSettings(npmFilter, "npm_config_")
	b.passSettings(npmFilter, "NPM_CONFIG_")
	b.pass("COREPACK_NPM_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "YARN_REGISTRY", "YARN_NODE_LINKER")
	b.pass("YARN_ENABLE_SCRIPTS", "YARN_IGNORE_SCRIPTS", "YARN_ENABLE_IMMUTABLE_INSTALLS", "NODE_PATH")
	// An editor has its debugger loaded so, and node stops at a file that it cannot see.
	if options := os.Getenv("NODE_OPTIONS"); b.seesPathsIn(options) {
		b.set("node", "NODE_OPTIONS", options)
	} else {
		b.omit("node", "NODE_OPTIONS")
	}
	b.env["npm_config_cache"] = b.cacheDir("npm")
}

func npmVariable(key string) string {
	return cmp.Or(os.Getenv("npm_config_"+key), os.Getenv("NPM_CONFIG_"+strings.ToUpper(key)))
}

// npmSettings returns the settings in files of npm's form, of which the last wins.
func (b *builder) npmSettings(f filter, files ...string) string {
	var text strings.Builder
	for _, file := range files {
		for _, s := range settings(b.readSettings(f.program, file), false) {
			value := s.value
			if end := strings.IndexAny(value, "#;"); end >= 0 && isSwitch(strings.TrimSpace(value[:end])) {
				value = strings.TrimSpace(value[:end])
			}
			if unquoted := strings.Trim(value, `"'`); isSwitch(unquoted) {
				value = unquoted
			}
			if value, ok := b.portable(f, s.key, value); ok && s.section == "" {
				text.WriteString(s.key + "=" + value + "\n")
			}
		}
	}
	return text.String()
}

// topLevel returns the one-line settings of a file in YAML or in yarn's old form.
func (b *builder) topLevel(f filter, file, separator string) string {
	var text strings.Builder
	for line := range strings.Lines(b.readSettings(f.program, file)) {
		line, _, _ = strings.Cut(line, " #")
		if strings.TrimSpace(line) == "" || strings.ContainsAny(line[:1], " \t#") {
			continue
		}
		key, value, _ := strings.Cut(strings.TrimSpace(line)+" ", separator)
		value, ok := b.portable(f, strings.Trim(key, `"`), strings.TrimSpace(value))
		if ok {
			text.WriteString(key + separator + value + "\n")
		}
	}
	return text.String()
}
