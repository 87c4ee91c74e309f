package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/tools/agenttoolset"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/internal/testing/scripted"
	"github.com/writlet/writlet/internal/testing/testenv"
)

var script = scripted.Script{"work": {
	{{Name: "edit", Args: `{"file_path":"docs/a","old_string":"old","new_string":"new"}`}, {Name: "bash", Args: `{"command":"ls docs"}`}},
	{{Name: "read", Args: `{"file_path":".env"}`}, {Name: "grep", Args: `{"pattern":"package"}`}},
	{{Name: "write", Args: `{"file_path":"main.go","content":"changed"}`}, {Name: "bash", Args: `{"command":"printf ran > by-bash"}`}},
}}

func TestWrapping(t *testing.T) {
	testenv.Program(t, "bash")
	for name, c := range map[string]struct {
		run   func(dir string, client anthropic.Client) (string, error)
		told  []string
		files map[string]string
	}{
		"before": {
			func(dir string, client anthropic.Client) (string, error) {
				return agent(t.Context(), client, agenttoolset.BetaAgentToolset20260401(&agenttoolset.AgentToolContext{Workdir: dir}), "work")
			},
			[]string{"", "a", "KEY=1", "package main", "", ""},
			map[string]string{"docs/a": "new", "main.go": "changed", "by-bash": "ran"},
		},
		"after": {
			func(dir string, client anthropic.Client) (string, error) {
				return run(t.Context(), writlet.Config{Workspace: dir, Home: t.TempDir()}, client, "work")
			},
			[]string{"", "a", "denied: fs.read", "denied: grep", "denied: fs.write", "denied: bash"},
			map[string]string{"docs/a": "new", "main.go": "package main", "by-bash": ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, model := testenv.Dir(t), scripted.Start(t, script)
			testenv.Write(t, dir, map[string]string{"docs/a": "old", "main.go": "package main", ".env": "KEY=1"})
			client := anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(model.URL), option.WithAPIKey("none"))
			if report, err := c.run(dir, client); err != nil || report != "done: work" {
				t.Fatal(report, err)
			}
			if results := model.Expect("work", c.told...); results[0].IsError || results[1].IsError {
				t.Errorf("what is allowed failed: %+v", results)
			}
			for file, want := range c.files {
				if got, _ := os.ReadFile(filepath.Join(dir, file)); string(got) != want {
					t.Errorf("%s holds %q, want %q", file, got, want)
				}
			}
		})
	}
}
