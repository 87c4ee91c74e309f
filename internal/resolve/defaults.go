package resolve

// A defaultRule is a default protection that holds at any depth, in every grant.
type defaultRule struct {
	pattern string
	unless  []string
}

// A folder of such a name is a virtual environment, not a file of secrets.
var deniedAnywhere = []defaultRule{
	{".env", []string{".env/"}},
	{".env.*", []string{".env.*/", ".env*.example", ".env*.sample", ".env*.template"}},
}

var deniedInHome = []string{
	".ssh", ".gnupg", ".password-store", ".local/share/keyrings", "Library/Keychains", ".netrc", ".*_history",
	".aws", ".azure", ".config/gcloud", ".kube", ".docker/config.json", ".config/containers/auth.json",
	".config/rclone", ".vault-token", ".terraform.d/credentials.tfrc.json", ".config/op", ".pgpass", ".my.cnf",
	".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli",
	".npmrc", ".yarnrc.yml", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
	".m2/settings.xml", ".gradle/gradle.properties", ".cache/huggingface/token",
	".claude.json", ".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json",
	".mozilla", ".config/google-chrome", ".config/chromium",
	// The default state folder holds keys even when another is in use.
	".local/state/writlet", "Library/Application Support/writlet", "AppData/Local/writlet",
}

// What git runs or obeys, in any git folder. A submodule may be named "config".
var readOnlyInGit = []defaultRule{
	{"hooks", nil}, {"config", nil}, {"**/commondir", nil}, {"**/config.worktree", nil}, {"worktrees/*/gitdir", nil},
	{"**/modules/**/hooks", nil}, {"**/modules/**/config", []string{"config/"}},
}

// Packages ship their authors' editor settings, which no editor reads there.
var inPackages = []string{"**/node_modules/**/*"}

var readOnlyAnywhere = []defaultRule{
	{".git", []string{".git/"}}, // as a file, it says where the hooks and config are
	{".gitconfig", nil}, {".envrc", nil},
	{".mcp.json", nil}, {".claude", nil}, {".codex", nil}, {".cursor", nil}, {".gemini", nil},
	{".vscode", inPackages}, {".idea", inPackages}, {".zed", nil},
	{".profile", nil}, {".bashrc", nil}, {".bash_profile", nil},
	{".bash_login", nil}, {".bash_logout", nil}, {".bash_aliases", nil},
	{".zshenv", nil}, {".zprofile", nil}, {".zshrc", nil}, {".zlogin", nil}, {".zlogout", nil},
}

var readOnlyInHome = []string{
	".config/git", ".config/fish", ".config/direnv", ".config/autostart", ".config/systemd", ".config/environment.d",
	".vimrc", ".vim", ".config/nvim", ".emacs", ".emacs.d", ".config/Code/User", ".config/zed", ".config/Claude",
	".cargo/config", ".cargo/config.toml", ".cargo/env", ".config/go/env",
}
