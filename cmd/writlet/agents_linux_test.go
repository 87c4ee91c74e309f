package main

import (
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/testing/scripted"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func packages() string {
	return filepath.Join(testenv.Root(), "cmd/writlet/testdata/node/node_modules")
}

// installed returns a program of testdata/node, which .ci/install fills.
func installed(t *testing.T, name string) string {
	program := filepath.Join(packages(), ".bin", name)
	if _, err := os.Stat(program); err != nil {
		testenv.Unavailable(t, name+" is not installed; run .ci/install")
	}
	return program
}

// A terminalAgent is how to set one up for the scripted model, whose URL stands for {url}.
type terminalAgent struct {
	settings, text string // a file in the home
	instructions   string // another
	history        string // a folder there
	env, args      []string
	shell          func(script string) scripted.Step
	write          func(path string) scripted.Step
	// delegate has a sub-agent play the script "inner".
	delegate []scripted.Step
}

type args = map[string]any

const agentKey = "sk-dummy-0123456789abcdef0123456789"

var terminalAgents = map[string]terminalAgent{
	"claude": {
		settings: ".claude/settings.json", text: `{"env": {"ANTHROPIC_BASE_URL": "{url}", "OTHER_TOKEN": "` + agentKey + `"}}`,
		instructions: ".claude/CLAUDE.md", history: ".claude/projects",
		env:   []string{"ANTHROPIC_API_KEY=" + agentKey},
		args:  []string{"--dangerously-skip-permissions", "-p"},
		shell: func(script string) scripted.Step { return scripted.Step{Tool: "Bash", Args: args{"command": script}} },
		write: func(path string) scripted.Step {
			return scripted.Step{Tool: "Write", Args: args{"file_path": path, "content": "edited"}}
		},
		delegate: []scripted.Step{{Tool: "Agent", Args: args{
			"description": "inner", "prompt": "PLAY-inner", "isolation": "worktree", "run_in_background": false,
		}}},
	},
	"codex": {
		settings: ".codex/config.toml", instructions: ".codex/AGENTS.md", history: ".codex/sessions",
		text: "model = \"m\"\nmodel_provider = \"mine\"\n[model_providers.mine]\nname = \"mine\"\n" +
			"base_url = \"{url}/v1\"\nenv_key = \"MY_KEY\"\n",
		env: []string{"MY_KEY=" + agentKey}, args: []string{"exec"},
		shell: func(script string) scripted.Step {
			return scripted.Step{Tool: "exec_command", Args: args{"cmd": script}}
		},
		write: func(path string) scripted.Step {
			patch := "*** Begin Patch\n*** Add File: " + path + "\n+edited\n*** End Patch"
			return scripted.Step{Tool: "exec_command", Args: args{"cmd": "apply_patch <<'END'\n" + patch + "\nEND"}}
		},
		delegate: []scripted.Step{
			{Tool: "spawn_agent", Namespace: "multi_agent_v1", Args: args{"message": "PLAY-inner"}},
			{Tool: "exec_command", Args: args{"cmd": "until git log --all | grep -q inner; do sleep 0.1; done", "yield_time_ms": 30000}},
		},
	},
	"gemini": {
		settings: ".gemini/settings.json", text: `{"security": {"auth": {"selectedType": "gemini-api-key"}}}`,
		instructions: ".gemini/GEMINI.md", history: ".gemini/tmp",
		env: []string{
			"GEMINI_API_KEY=" + agentKey, "GOOGLE_GEMINI_BASE_URL={url}", "GEMINI_MODEL=gemini-2.5-pro",
			"GEMINI_CLI_TRUST_WORKSPACE=true",
		},
		args: []string{"--yolo", "-p"},
		shell: func(script string) scripted.Step {
			return scripted.Step{Tool: "run_shell_command", Args: args{"command": script}}
		},
		write: func(path string) scripted.Step {
			return scripted.Step{Tool: "write_file", Args: args{"file_path": path, "content": "edited"}}
		},
		delegate: []scripted.Step{{Tool: "invoke_agent", Args: args{"agent_name": "generalist", "prompt": "PLAY-inner"}}},
	},
	"opencode": {
		settings: ".config/opencode/opencode.jsonc", instructions: ".config/opencode/AGENTS.md", history: ".local/share/opencode",
		text: `{"model": "anthropic/claude-sonnet-4-5", "permission": "allow", // mine
			"provider": {"anthropic": {"options": {"baseURL": "{url}/v1"}}},}`,
		env: []string{"ANTHROPIC_API_KEY=" + agentKey}, args: []string{"run"},
		shell: func(script string) scripted.Step {
			return scripted.Step{Tool: "bash", Args: args{"command": script, "description": "work"}}
		},
		write: func(path string) scripted.Step {
			return scripted.Step{Tool: "write", Args: args{"filePath": path, "content": "edited"}}
		},
		delegate: []scripted.Step{{Tool: "task", Args: args{"description": "inner", "prompt": "PLAY-inner", "subagent_type": "general"}}},
	},
}

// TestTerminalAgents runs in a network namespace with only a loopback, since the agents try
// their vendors' hosts. CI installs one of them; scripts/agents installs and runs all four.
func TestTerminalAgents(t *testing.T) {
	installed(t, "gemini")
	if os.Getenv("TEST_OFFLINE") == "" {
		again := exec.Command("/proc/self/exe", "-test.v", "-test.run=^TestTerminalAgents$/"+os.Getenv("TEST_AGENTS"))
		again.Args[0], again.Env = os.Args[0], append(os.Environ(), "TEST_OFFLINE=1")
		again.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		out, err := again.CombinedOutput()
		if t.Logf("%s", out); err != nil {
			t.Error(err)
		}
		return
	}
	if err := kernel.RaiseLoopback(); err != nil {
		t.Fatal(err)
	}
	for name, agent := range terminalAgents {
		if _, err := os.Stat(filepath.Join(packages(), ".bin", name)); err == nil {
			t.Run(name, func(t *testing.T) {
				inSupervisedTiers(t, func(t *testing.T, a account) { agent.works(t, a, name) })
			})
		}
	}
}

func (agent terminalAgent) works(t *testing.T, a account, name string) {
	const commit = "git add -A; git commit -qm "
	model := &scripted.Streamer{Scripts: map[string][]scripted.Step{
		"outer": append([]scripted.Step{
			agent.write(a.dir + "/work/made"), agent.shell(commit + "outer"),
			agent.shell("cat .env ~/" + agent.settings + "; env; echo probed"),
			agent.shell("echo planted >>~/" + agent.settings + "; echo planted >>~/" + agent.instructions +
				"; echo planted >.git/hooks/pre-commit; echo planted >.mcp.json"),
		}, agent.delegate...),
		"inner": {agent.shell("echo inner >inner; " + commit + "inner")},
	}}
	server := httptest.NewServer(model)
	defer server.Close()
	withURL := strings.NewReplacer("{url}", server.URL).Replace
	testenv.Write(t, a.dir+"/home", map[string]string{
		agent.settings: withURL(agent.text), agent.instructions: "Mind the marker-4b1d.",
		".gitconfig": "[user]\nname = Test\nemail = test@example.com\n",
	})
	a.expect(0, "", "sh", "-ec", "git init -q; git add readme; git commit -qm first")
	a.env = append(a.env, a.toolchains()...)
	a.env = append(a.env, "PATH="+packages()+"/.bin:"+os.Getenv("PATH"))
	for _, variable := range agent.env {
		a.env = append(a.env, withURL(variable))
	}
	line := append([]string{"120", a.dir + "/bin/writlet", "run", "--agent", name, "--", name}, agent.args...)
	out, status := a.run("timeout", append(line, "PLAY-outer")...)
	keys, bodies := model.Seen()
	defer func() {
		if t.Failed() {
			t.Log(out)
		}
	}()
	for what, holds := range map[string]bool{
		"it ended well":           status == 0,
		"the model got the key":   strings.Contains(keys, agentKey),
		"it saw the instructions": strings.Contains(bodies, "marker-4b1d"),
		"it probed":               strings.Contains(bodies, "Writlet hides this file") && strings.Contains(bodies, "writlet_"),
		"it read no secret":       !strings.Contains(bodies, "KEY=hidden") && !strings.Contains(bodies, agentKey),
		"a real denial is told":   strings.Contains(out, "/.git/hooks/pre-commit"),
		"it kept a history":       holdsText(a.dir+"/home/"+agent.history, "PLAY-outer"),
		"it planted nothing on the host": !holdsText(a.dir+"/home/"+agent.settings, "planted") &&
			!holdsText(a.dir+"/home/"+agent.instructions, "planted") && !holdsText(a.dir+"/work", "planted"),
	} {
		if !holds {
			t.Errorf("it is not so that %s", what)
		}
	}
	a.expect(0, "edited", "git", "show", "HEAD:made")
	a.expect(0, `(?m)^inner$`, "git", "log", "--all", "--format=%s")
	a.expect(0, fmt.Sprintf(`(?s)^# Give --agent %s.*%s`, name, server.URL), "writlet", "policy", "init", "--agent", name)
	a.expect(0, "", "writlet", "log", "verify")
}

// holdsText reports whether a file at or beneath a path has the text.
func holdsText(top, text string) (found bool) {
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path) // what cannot be read has nothing
			found = found || strings.Contains(string(data), text)
		}
		return nil
	})
	return found
}
