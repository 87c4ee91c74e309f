package writlet_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

// An importRule keeps some packages from depending on others. Both are regular
// expressions for a whole path, from the module's root, which itself is ".".
type importRule struct {
	from, to string
	// direct allows what comes by way of another package.
	direct bool
}

const (
	aboveToolPackages = `\.|cmd/.*`
	aboveGuard        = `tools/.*|` + aboveToolPackages
	aboveTokens       = `tools|` + aboveGuard
	aboveCapability   = `delegation(/.*)?|` + aboveTokens

	core = `capability|delegation|tools|provenance`
)

var importRules = []importRule{
	// The layers: capability <- delegation <- tools <- tools/* <- the root <- cmd.
	{from: `capability(/.*)?|internal/(resolve|toolchain)`, to: aboveCapability},
	{from: `delegation(/.*)?|provenance(/.*)?`, to: aboveTokens},
	{from: `tools`, to: `tools/[^/]*|` + aboveToolPackages},
	{from: `tools/.*|internal/[^/]*`, to: aboveToolPackages},
	{from: `\.`, to: `cmd/.*`},

	// Only the toolset reads a policy: the grant that a model asks for.
	{from: core + `|tools/(fs|exec|net|mcp|http)tool|tools/staged|internal/[^/]*`, to: `capability/policy`},
	{from: core, to: `(?i).*(yaml|modelcontextprotocol|pgx|opentelemetry|anthropic|openai|cloudwego).*`},

	// What runs in a sandbox's helpers knows no tokens.
	{from: `internal/(sandbox(/.*)?|disk|git)`, to: aboveCapability + `|capability/.*|internal/(resolve|toolchain)`},
	{from: `internal/sandbox(/.*)?`, to: `internal/git`, direct: true},
	{from: `cmd/.*`, to: `internal/sandbox(/.*)?`, direct: true},

	{from: `\.|cmd/.*|(` + core + `)(/[^/]*)?|internal/[^/]*|internal/sandbox/.*`, to: `internal/testing/.*`},
}

// goList returns the fields of each line that "go list" prints.
func goList(t *testing.T, system string, args ...string) (lines [][]string) {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "go"), append([]string{"list"}, args...)...)
	cmd.Env = append(cmd.Environ(), "GOOS="+system)
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list %q: %v", args, err)
	}
	const module = "github.com/writlet/writlet"
	for line := range strings.Lines(strings.NewReplacer(module+"/", "", module, ".").Replace(string(out))) {
		lines = append(lines, strings.Fields(line))
	}
	return lines
}

func TestImportsFollowTheLayers(t *testing.T) {
	for _, system := range []string{"linux", "darwin", "windows"} {
		imports := goList(t, system, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
		deps := goList(t, system, "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
		for _, rule := range importRules {
			from := regexp.MustCompile("^(" + rule.from + ")$")
			to := regexp.MustCompile("^(" + rule.to + ")$")
			packages := deps
			if rule.direct {
				packages = imports
			}
			applies := false
			for _, fields := range packages {
				name, used := fields[0], fields[1:]
				if !from.MatchString(name) {
					continue
				}
				applies = true
				if i := slices.IndexFunc(used, to.MatchString); i >= 0 {
					t.Errorf("on %s, %s must not depend on %s", system, name, used[i])
				}
			}
			if !applies {
				t.Errorf("the rule for %s is about no package", rule.from)
			}
		}
	}
}

func TestCoreLinksFewModules(t *testing.T) {
	const most = 12
	lines := goList(t, "linux", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}",
		"./capability", "./delegation", "./tools", "./provenance")
	modules := slices.Compact(slices.Sorted(slices.Values(slices.Concat(lines...))))
	if len(modules) == 0 || len(modules) > most {
		t.Errorf("the core links %d modules: %v", len(modules), modules)
	}
}
