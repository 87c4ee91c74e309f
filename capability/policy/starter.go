package policy

import (
	_ "embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/resolve"
)

//go:embed policy.schema.json
var schema string

// Schema returns a JSON Schema of the policy file, for editors. [Parse] accepts no
// key that it lacks, and refuses some values that it allows.
func Schema() []byte { return []byte(schema) }

// The files that show a project to need each toolchain.
var projectFiles = []struct {
	toolchain string
	names     []string
}{
	{"go", []string{"go.mod", "go.work"}},
	{"node", []string{"package.json"}},
	{"python", []string{"pyproject.toml", "setup.py", "requirements.txt", "Pipfile", "*.py"}},
	{"rust", []string{"Cargo.toml"}},
	{"java", []string{"pom.xml", "build.gradle", "build.gradle.kts", "*.java"}},
	{"c", []string{"CMakeLists.txt", "meson.build", "configure.ac", "*.c", "*.cc", "*.cpp"}},
}

var ciSettings = []string{
	".github/workflows", ".gitlab-ci.yml", ".circleci", ".buildkite", "Jenkinsfile", ".pre-commit-config.yaml",
}

// Init returns a short, commented policy for the project in the workspace. It
// grants no more than [Default], and is refused where that is.
func Init(workspace string) ([]byte, error) {
	resolver, err := resolve.New(workspace)
	if err != nil {
		return nil, err
	}
	r := project{resolver}
	if r.HoldsHome() {
		return nil, fmt.Errorf("a policy for %s would let the whole home folder be changed; "+
			"do this in a project's folder", r.Workspace)
	}
	tracked, _ := r.tracked() // at worst, a key is denied in vain
	var b strings.Builder
	line := func(setting, comment string) { fmt.Fprintf(&b, "%-32s # %s\n", setting, comment) }
	b.WriteString("# What an agent may do here. Whatever is left out is refused.\nversion: 1\n")
	line("ttl: 8h", "how long a token lasts")
	b.WriteString("files:\n")
	line(`  write: ["."]`, ".env files stay hidden; git's hooks and config stay read-only")
	if keys := r.patternsFor(r.privateKeys(tracked)); len(keys) > 0 {
		line("  deny: "+formatInline(keys), "private keys")
	}
	if found := r.present(ciSettings); len(found) > 0 {
		line("  readonly: "+formatInline(found), "these run later, outside the sandbox")
	}
	b.WriteString("exec:\n")
	line("  programs: any", "the file and network rules hold for whatever runs")
	if names := r.projectToolchains(); len(names) > 0 {
		if r.Repo.Own != "" {
			names = append(names, "git")
		}
		line("  toolchains: "+formatInline(names), "what commands can read besides the files above")
	}
	line("  timeout: 30m", "for one command")
	b.WriteString("# There is no network. To download packages, name your registry's host:\n")
	b.WriteString("# net:\n#   allow: [packages.example.com]\n")
	return []byte(b.String()), nil
}

// patternsFor returns patterns for files of the workspace, where they can be written.
func (r project) patternsFor(paths []string) []string {
	const most = 20 // more are a test's fixtures
	var patterns []string
	for _, rel := range r.relative(paths[:min(most, len(paths))]) {
		if pattern := "/" + pathglob.Escape(rel); utf8.ValidString(rel) && resolve.CheckPattern(pattern) == nil {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

func (r project) present(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, err := os.Lstat(filepath.Join(r.Workspace, name))
		return err != nil
	})
}

// projectToolchains looks at the top of the workspace and one folder down, where
// a project in several languages keeps each.
func (r project) projectToolchains() []string {
	dir := os.DirFS(r.Workspace)
	var names []string
	for _, project := range projectFiles {
		if slices.ContainsFunc(project.names, func(pattern string) bool {
			top, _ := fs.Glob(dir, pattern) // the patterns are well formed
			below, _ := fs.Glob(dir, "[^.]*/"+pattern)
			return len(top)+len(below) > 0
		}) {
			names = append(names, project.toolchain)
		}
	}
	return names
}
