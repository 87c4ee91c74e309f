package resolve

import "github.com/writlet/writlet/capability"

// A defaultRule is a default protection that holds at any depth, in every grant.
type defaultRule struct {
	pattern string
	unless  []string
	yields  capability.Facts
}

// inPackages matches a name in node_modules. Packages ship their authors' files,
// which there are neither secret nor obeyed.
func inPackages(name string) string { return packages + name }

const packages = "**/node_modules/**/"

// A folder of such a name is a virtual environment, not a file of secrets.
var deniedAnywhere = []defaultRule{
	{".env", []string{".env/", inPackages(".env")}, capability.FactKnown},
	{
		".env.*", []string{".env.*/", ".env*.example", ".env*.sample", ".env*.template", inPackages(".env.*")},
		capability.FactKnown,
	},
	// The backups and swap files of editors: ".env~", "#.env#", "..env.swp", ".env___jb_old___".
	backup(".env~"), backup("[#.].env[#.]*"), backup(".env___jb_*"),
}

func backup(name string) defaultRule { return defaultRule{name, []string{inPackages(name)}, 0} }

var deniedInHome = []string{
	".ssh", ".gnupg", ".password-store", ".local/share/keyrings", "Library/Keychains", ".netrc", ".*_history",
	".aws", ".azure", ".config/gcloud", ".kube", ".docker/config.json", ".config/containers/auth.json",
	".config/rclone", ".vault-token", ".terraform.d/credentials.tfrc.json", ".config/op", ".pgpass", ".my.cnf",
	".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli",
	".npmrc", ".yarnrc.yml", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
	".m2/settings.xml", ".gradle/gradle.properties", ".cache/huggingface/token",
	".claude.json", ".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json",
	".gemini/mcp-oauth-tokens.json", ".local/share/opencode/auth.json", ".local/share/opencode/mcp-auth.json",
	".mozilla", ".config/google-chrome", ".config/chromium",
	// The default state folder holds keys even when another is in use.
	".local/state/writlet", "Library/Application Support/writlet", "AppData/Local/writlet",
}

// What git runs or obeys, in any git folder. A submodule may be named "config".
var readOnlyInGit = []defaultRule{
	ofGit("hooks"), ofGit("config"), ofGit("**/commondir"), ofGit("**/config.worktree"), ofGit("worktrees/*/gitdir"),
	ofGit("**/modules/**/hooks"), ofGit("**/modules/**/config", "config/"),
	ofGit("**/rebase-merge/git-rebase-todo"), ofGit("**/rebase-merge/strategy"), ofGit("**/sequencer/opts"),
}

func ofGit(pattern string, unless ...string) defaultRule {
	return defaultRule{pattern, unless, capability.FactInert}
}

var readOnlyAnywhere = []defaultRule{
	ofGit(".git", ".git/"), // as a file, it says where the hooks and config are
	settings(".envrc"), settings(".mcp.json"),
	settings(".claude"), settings(".codex"), settings(".cursor"), settings(".gemini"),
	settings(".opencode"), settings("opencode.json"), settings("opencode.jsonc"),
	settings(".vscode"), settings(".idea"), settings(".zed"),
	settings(".gitconfig"), settings(".profile"),
	settings(".bashrc"), settings(".bash_profile"), settings(".bash_login"), settings(".bash_logout"),
	settings(".bash_aliases"),
	settings(".zshenv"), settings(".zprofile"), settings(".zshrc"), settings(".zlogin"), settings(".zlogout"),
}

// settings are obeyed by an agent, editor or shell that is started in their folder.
func settings(name string) defaultRule {
	return defaultRule{name, []string{inPackages(name)}, capability.FactMade}
}

var readOnlyInHome = []string{
	".config/git", ".config/fish", ".config/direnv", ".config/autostart", ".config/systemd", ".config/environment.d",
	".vimrc", ".vim", ".config/nvim", ".emacs", ".emacs.d", ".config/Code/User", ".config/zed", ".config/Claude",
	".cargo/config", ".cargo/config.toml", ".cargo/env", ".config/go/env", ".config/opencode",
}
