package redact

import (
	"slices"
	"strings"
)

var (
	// A credential's name ends in one of these, however its words are joined.
	endings = []string{
		"token", "password", "passwd", "passphrase", "secret", "credential", "credentials",
		"cookie", "cookies", "authorization", "bearer",
	}
	// These count only as a name's whole last word.
	lastWords = []string{"pass", "passin", "passout", "auth"}
	// These make a credential of "key", which by itself names too much else.
	keyKinds = []string{
		"api", "access", "secret", "private", "auth", "account", "license",
		"master", "signing", "encryption", "subscription",
	}
	// Issuers begin their tokens with these so that they can be recognised.
	tokenPrefixes = []string{
		"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xoxb-", "xoxp-",
		"sk-", "sk_live_", "sk_test_", "rk_live_", "AIza", "eyJ",
	}
	// shortOptions are the options by which programs take a password or cookies.
	shortOptions = map[string]string{
		"curl": "-b", "sshpass": "-p", "login": "-p", "mongo": "-p", "mongosh": "-p", "redis-cli": "-a",
		"zip": "-P", "unzip": "-P", "mysql": "-p", "mysqldump": "-p", "mysqladmin": "-p", "mariadb": "-p",
	}
	// For these, what follows -u may hold a colon and is no password.
	otherUseOfU = []string{"date", "docker", "podman", "rsync"}
)

// namesCredential judges the name of a variable, option, header or member.
func namesCredential(name string) bool {
	lower := strings.ToLower(name)
	last := lower[strings.LastIndexAny(lower, "-_.")+1:]
	switch {
	case endsInAny(lower, endings), slices.Contains(lastWords, last):
		return true
	case last == "pwd":
		return last != lower
	case strings.HasSuffix(name, "_KEY"), strings.HasSuffix(name, "_PAT"):
		return true
	}
	kind, isKey := strings.CutSuffix(lower, "key")
	return isKey && endsInAny(strings.TrimRight(kind, "-_."), keyKinds)
}

func endsInAny(text string, suffixes []string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(text, suffix) })
}

// namesHeader reports whether a credential's name is surely that of an HTTP header.
func namesHeader(name string) bool {
	lower := strings.ToLower(name)
	return strings.HasPrefix(lower, "x-") || endsInAny(lower, []string{"authorization", "cookie"})
}

// isToken asks for a length and a digit too, which the name of a file or branch seldom has.
func isToken(word string) bool {
	const shortest = 24
	begins := func(prefix string) bool { return strings.HasPrefix(word, prefix) }
	return len(word) >= shortest && slices.ContainsFunc(tokenPrefixes, begins) && strings.ContainsAny(word, digits)
}
