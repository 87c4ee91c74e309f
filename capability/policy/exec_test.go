//go:build unix

package policy_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

func withPrograms(t *testing.T) *machine {
	m := newMachine(t, map[string]string{
		"opt/go/bin/go": "", "opt/go/pkg/tool/compile": "", "opt/go/src/cert.pem": "",
		"opt/git/bin/git": "", "opt/git/libexec/git-core/git-remote": "",
		"bin/lint": "-> ../opt/lint", "opt/lint": "#!@/opt/interpreter -x\n", "opt/interpreter": "", "bin/other": "",
		"ws/bin/lint": "", "ws/bin/own": "#!@/bin/other\n",
	})
	t.Setenv("GOROOT", "")
	t.Setenv("PATH", m.path("ws/bin")+":"+m.path("bin")+":"+m.path("opt/go/bin")+":"+m.path("opt/git/bin"))
	return m
}

// expectCommands checks what commands may read ("r") and start ("x").
func (m *machine) expectCommands(scope capability.Scope, want map[string]string) {
	m.Helper()
	for name, access := range want {
		got := ""
		if scope.Effects().ToolchainPaths.Contains(m.path(name), false) {
			got += "r"
		}
		if scope.CheckEffect(capability.Effect{Kind: capability.EffectExec, Target: m.path(name)}) == nil {
			got += "x"
		}
		if got != access {
			m.Errorf("%s: commands have %q, want %q", name, got, access)
		}
	}
}

func TestPrograms(t *testing.T) {
	m := withPrograms(t)
	scope := m.resolve(`{exec: {programs: [go, lint, bin/own]}, files: {deny: ["*.pem", "@/opt/go/private"]}}`)
	m.expectCommands(scope, map[string]string{
		"opt/go/bin/go": "rx", "opt/go/pkg/tool/compile": "rx", "opt/go/src/cert.pem": "r", "opt/go/private": "",
		"opt/lint": "rx", "opt/interpreter": "rx", "ws/bin/lint": "", "ws/bin/own": "x", "bin/other": "",
		"opt/git/bin/git": "r", "opt/git/libexec/git-core/git-remote": "r",
	})
	m.expect(scope, map[string]string{"opt/go/src/cert.pem": ""})
	if got := scope.Effects().Toolchains; !slices.Equal(got, []string{"git", "go"}) {
		t.Errorf("toolchains: %v", got)
	}
	m.expectCommands(m.resolve("exec: {programs: any, toolchains: []}"), map[string]string{"opt/go/bin/go": "x"})
	for name, want := range map[string]string{"own": "outside the workspace", "any": "without brackets",
		"go test": "arguments"} {
		_, err := m.tryResolve("exec:\n  programs: [go, " + name + "]")
		m.wantError(err, "line 2, column 18", want)
	}
}

func TestChildPrograms(t *testing.T) {
	m := withPrograms(t)
	parent := m.resolve("exec: {programs: [go, git, lint]}")
	if child := m.narrow(parent, capability.Exec()); encode(t, child) != encode(t, parent) {
		t.Errorf("Exec gave %s", encode(t, child))
	}
	m.expectCommands(m.narrow(parent, capability.Programs("go")),
		map[string]string{"opt/go/pkg/tool/compile": "rx", "opt/git/bin/git": "r", "opt/lint": "r"})
	m.expectCommands(m.narrow(parent, capability.Request{Exec: true, Toolchains: []string{"git"}}), map[string]string{
		"opt/go/src/cert.pem": "", "opt/git/libexec/git-core/git-remote": "rx", "opt/lint": "rx",
	})
	m.expectCommands(m.narrow(parent, capability.Exec(), capability.Deny(m.path("opt/go/src"))),
		map[string]string{"opt/go/src/cert.pem": ""})
	m.expectCommands(m.narrow(m.resolve("exec: {programs: any}"), capability.Programs("git")),
		map[string]string{"opt/git/bin/git": "rx", "opt/go/bin/go": "r"})
	for want, req := range map[string]capability.Request{
		"@/bin/other": capability.Programs("other"), "any is not within": {AnyProgram: true},
		"rust": {Exec: true, Toolchains: []string{"rust"}},
	} {
		_, err := policy.Narrow(parent, req, m.path("ws"))
		if m.wantError(err, want); !errors.Is(err, capability.ErrDenied) {
			t.Errorf("%v is not a denial", err)
		}
	}
}

func TestToolchainDoesNotExposeTheWorkspace(t *testing.T) {
	m := withPrograms(t)
	m.workspace = "opt/go/src"
	m.expectCommands(m.resolve("exec: {programs: any}"),
		map[string]string{"opt/go/src/.env": "x", "opt/go/bin/go": "rx"})
}
