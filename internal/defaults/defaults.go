// Package defaults lists the default protections, and the system's paths that commands may read.
//
// Tokens name these by their places in the lists, as version 1. So the lists never change: a
// later default goes in a list of its own, which tokens spell out, or which is version 2.
package defaults

import (
	"path"
	"slices"
)

// A Rule is a protection that holds at any depth, in every grant. Its fields are an exception's.
type Rule struct {
	Pattern string
	Unless  []string
	Yields  uint8
}

// The facts that a rule yields to, as package capability numbers them.
const (
	made = 1 << iota
	known
	inert
)

// InGit begins the patterns of [ReadOnlyInGit], where they hold at any depth.
const InGit = "**/.git/"

// inPackages matches a name in node_modules. Packages ship their authors' files,
// which there are neither secret nor obeyed.
func inPackages(name string) string { return Packages + name }

// Packages begins each pattern that lifts a rule from installed packages.
const Packages = "**/node_modules/**/"

// DeniedAnywhere are files of secrets. A folder of such a name is a virtual environment.
var DeniedAnywhere = []Rule{
	{".env", []string{".env/", inPackages(".env")}, known},
	{
		".env.*", []string{".env.*/", ".env*.example", ".env*.sample", ".env*.template", inPackages(".env.*")},
		known,
	},
	// The backups and swap files of editors: ".env~", "#.env#", "..env.swp", ".env___jb_old___".
	backup(".env~"), backup("[#.].env[#.]*"), backup(".env___jb_*"),
}

func backup(name string) Rule { return Rule{name, []string{inPackages(name)}, 0} }

// DeniedInHome are the places of credentials, from the home folder.
var DeniedInHome = []string{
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

// ReadOnlyInGit is what git runs or obeys, in any git folder. A submodule may be named "config".
var ReadOnlyInGit = []Rule{
	ofGit("hooks"), ofGit("config"), ofGit("**/commondir"), ofGit("**/config.worktree"), ofGit("worktrees/*/gitdir"),
	ofGit("**/modules/**/hooks"), ofGit("**/modules/**/config", "config/"),
	ofGit("**/rebase-merge/git-rebase-todo"), ofGit("**/rebase-merge/strategy"), ofGit("**/sequencer/opts"),
}

func ofGit(pattern string, unless ...string) Rule {
	return Rule{pattern, unless, inert}
}

// ReadOnlyAnywhere is what programs on the host obey.
var ReadOnlyAnywhere = []Rule{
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
func settings(name string) Rule {
	return Rule{name, []string{inPackages(name)}, made}
}

// ReadOnlyInHome is more of that, from the home folder.
var ReadOnlyInHome = []string{
	".config/git", ".config/fish", ".config/direnv", ".config/autostart", ".config/systemd", ".config/environment.d",
	".vimrc", ".vim", ".config/nvim", ".emacs", ".emacs.d", ".config/Code/User", ".config/zed", ".config/Claude",
	".cargo/config", ".cargo/config.toml", ".cargo/env", ".config/go/env", ".config/opencode",
}

// Installed are the parts of an installation that hold no settings. Its "etc" may hold
// credentials, and its "src" other people's work.
var Installed = []string{"bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share"}

// CertificateFolders hold the system's authorities.
var CertificateFolders = []string{"/etc/ssl/certs", "/etc/pki/tls/certs"}

// SystemPaths can be read by every command. Of /etc, only what is named here is granted:
// root could read all the rest.
var SystemPaths = slices.Concat(
	under("/", "bin", "sbin", "lib", "lib32", "lib64", "nix/store"),
	under("/usr", Installed...),
	under("/usr/local", Installed...),
	CertificateFolders,
	under("/etc", "alternatives", "ld.so.cache", "passwd", "group", "nsswitch.conf", "hosts", "services", "protocols",
		"localtime", "timezone", "locale.alias", "os-release", "debian_version", "mime.types", "terminfo", "fonts",
		"ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/ca-trust/extracted",
		"ca-certificates/extracted", "crypto-policies", "gnutls/config"),
	// What the system's programs fail without, or quietly differ. None is a place for a login.
	under("/etc", "manpath.config", "man_db.conf", "man.conf", "groff", "papersize", "magic", "inputrc", "shells",
		"lsb-release", "ld.so.conf", "ld.so.conf.d", "xml", "sgml", "texmf", "ImageMagick-6", "ImageMagick-7",
		"vim", "vimrc", "nanorc", "R/Makeconf", "R/Renviron", "R/ldpaths", "dpkg/origins"),
	under("/var", "cache/man", "lib/texmf"),
)

func under(dir string, names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, path.Join(dir, name))
	}
	return paths
}
