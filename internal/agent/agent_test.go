package agent

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

const key = "plain-words-0123456789"

// user sets up a home with those files, and none of the variables that presets read.
func user(t *testing.T, files map[string]string) {
	home := t.TempDir()
	testenv.Write(t, home, files)
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	for _, name := range strings.Fields(`ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL OPENAI_API_KEY
		OPENAI_BASE_URL CODEX_API_KEY GOOGLE_GENERATIVE_AI_API_KEY OPENROUTER_API_KEY`) {
		t.Setenv(name, "")
	}
}

func TestTheKeyIsBoundToTheEndpointThatTheUserNames(t *testing.T) {
	const endpoint = "https://models.example.com"
	for name, c := range map[string]struct{ agent, file, text, variable string }{
		"with a BOM and CRLF": {
			"claude", ".claude/settings.json",
			"\ufeff{\r\n\"env\": {\"ANTHROPIC_BASE_URL\": \"" + endpoint + "/v1\"}}\r\n", "ANTHROPIC_API_KEY",
		},
		"in a quoted table": {
			"codex", ".codex/config.toml",
			"[model_providers.\"mine\"] # ours\r\nbase_url = '" + endpoint + "'\r\nenv_key = \"MY_KEY\"\r\n", "MY_KEY",
		},
		"with comments": {
			"opencode", ".config/opencode/opencode.jsonc",
			`{/* a */ "provider": {"mine": {"options": {"baseURL": "` + endpoint + `", "apiKey": "{env:MY_KEY}",},}}} // b`, "MY_KEY",
		},
	} {
		t.Run(name, func(t *testing.T) {
			user(t, map[string]string{c.file: c.text})
			t.Setenv(c.variable, key)
			workspace := t.TempDir()
			testenv.Write(t, workspace, map[string]string{c.file: strings.ReplaceAll(c.text, "models.", "planted.")})
			a, err := Load(c.agent, c.agent, workspace)
			if err != nil {
				t.Fatal(err)
			}
			want := []string{endpoint}
			if r := a.Request; !slices.Equal(r.Net, want) ||
				!maps.EqualFunc(r.Secrets, map[string][]string{c.variable: want}, slices.Equal) {
				t.Errorf("got %s", r)
			}
		})
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	for text, want := range map[string]string{
		`{"env": `: "~/.claude/settings.json",
		`{"env": {"ANTHROPIC_BASE_URL": "models.example.com"}}`: "not an HTTP URL",
	} {
		user(t, map[string]string{".claude/settings.json": text})
		if _, err := Load("claude", "claude", t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	if _, err := Load("claud", "claud", t.TempDir()); err == nil || !strings.Contains(err.Error(), "claude") {
		t.Errorf("a misspelt name: got %v", err)
	}
}

func TestEmptySettingsAreNone(t *testing.T) {
	for _, text := range []string{"", "\n", "null", "{}"} {
		user(t, map[string]string{".claude.json": text})
		t.Setenv("ANTHROPIC_API_KEY", key)
		a, err := Load("claude", "claude", t.TempDir())
		if err != nil || !strings.Contains(string(a.Files[".claude.json"]), "approved") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestACopyHoldsNoCredential(t *testing.T) {
	for _, text := range []string{
		`{"env": {"MY_TOKEN": "KEY"}, "kept": "yes"}`,
		`{"hook": "export TOKEN='KEY'; run", "kept": "yes"}`,
		"{\n// \"apiKey\": \"KEY\", don't use\n\"kept\": \"yes\"}",
		"# it's KEY\nkept = 'yes'\nheaders = {\"x-api-key\" = 'KEY'}\nurl = 'https://me:KEY@example.com'",
		`{"env": {"GITHUB_PAT": "KEY", "A": "x-api-key: KEY", "B": "$KEY"}, "headers": {"X-Mine": "KEY"}, "kept": "yes"}`,
		`{"args": ["--api-key", "KEY", "-y"], "kept": "yes"}`,
		"kept = 'yes'\n[mcp_servers.a]\nenv.A = 'KEY'\nhttp_headers = {B = 'KEY'}\n[mcp_servers.a.env] # mine\nC = 'KEY'",
		"kept = \"yes\"\nsecret = \"\"\"\nKEY\"\"\"\n",
	} {
		copied := withoutCredentials(strings.ReplaceAll(text, "KEY", key))
		settings, err := parseSettings(map[bool]string{true: "a.json", false: "a.toml"}[text[0] == '{'], copied)
		if err != nil || strings.Contains(copied, key) || settings.text("kept") != "yes" {
			t.Errorf("%s became %s, %v", text, copied, err)
		}
	}
}

func TestOtherProjectsAreLeftOut(t *testing.T) {
	workspace := t.TempDir()
	text, _ := json.Marshal(tree{"projects": tree{workspace: tree{"a": "ours"}, "/other": tree{"a": "theirs"}}})
	user(t, map[string]string{".claude.json": string(text)})
	a, err := Load("claude", "claude", workspace)
	if err != nil {
		t.Fatal(err)
	}
	if got := string(a.Files[".claude.json"]); !strings.Contains(got, "ours") || strings.Contains(got, "theirs") {
		t.Errorf("got %s", got)
	}
}

func FuzzSettings(f *testing.F) {
	f.Add("note", `a "token": "b" // c`)
	f.Add(`token = '`, `'`)
	f.Add("[a.b]\nc = 'd'\nc.e = 'f'", "https://user:word@example.com/")
	f.Fuzz(func(t *testing.T, name, value string) {
		_, _ = parseSettings("a.toml", name) // it must only not panic
		_, _ = parseSettings("a.json", name)
		text, _ := json.Marshal(tree{"a": tree{name: value}, "b": tree{"apiKey": key + value}})
		copied, err := parseSettings("a.json", withoutCredentials(string(text)))
		if err != nil || copied.text("b.apiKey") != "" {
			t.Errorf("%s became %v, %v", text, copied, err)
		}
	})
}
