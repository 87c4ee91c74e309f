package policy

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/resolve"
)

var (
	// These run whatever code or command they are given.
	interpreters = []string{
		"sh", "bash", "dash", "zsh", "ksh", "fish", "busybox", "pwsh", "python", "pypy", "node", "nodejs", "deno",
		"bun", "perl", "ruby", "php", "lua", "tclsh", "java", "Rscript", "awk", "gawk", "mawk", "env", "xargs",
		"find", "sudo", "nohup", "timeout", "npx", "uvx", "vim", "emacs",
	}
	// These do too, but are listed for the work that they are known for.
	buildTools = []string{
		"make", "cmake", "ninja", "git", "go", "cargo", "npm", "yarn", "pnpm", "pip", "uv", "pytest", "gcc", "cc",
		"clang", "sed", "tar",
	}

	secretWords = []string{
		"token", "secret", "password", "passwd", "passphrase", "pass", "pat", "credentials", "apikey", "dsn", "auth",
		"cookie", "pgpassword",
	}
	storeWords = []string{"database", "db", "postgres", "pg", "mysql", "mongo", "mongodb", "redis", "amqp", "webhook"}
)

func (l *linter) checkExec() {
	l.checkSockets()
	if !resolve.Runs(l.req) {
		hasSettings := l.req.Toolchains != nil || len(l.req.Env)+len(l.req.Sockets)+len(l.req.Publish) > 0 ||
			l.req.Limits.Timeout != 0
		if _, written := l.marks[item{"", "exec"}]; written && hasSettings {
			l.report(item{"", "exec"}, ruleNoEffect, SeverityWarning, `add "programs: any", or a list`,
				"no program is granted, so no command can run")
		}
		return
	}
	for _, name := range distinct(l.req.Programs) {
		l.checkProgram(item{"exec.programs", name})
	}
	for _, name := range without(distinct(l.req.Toolchains), l.host.Installed()) {
		l.report(item{"exec.toolchains", name}, ruleNoMatch, SeverityNote, "install it, or remove it",
			"the toolchain %q is not on PATH, so it adds nothing here", name)
	}
	for _, name := range distinct(l.req.Env) {
		if looksSecret(name) {
			l.report(item{"exec.env", name}, ruleEnvSecret, SeverityWarning,
				"list it under secrets with its hosts, so that commands see only a stand-in",
				"%.80q looks like a credential, and every command can print it to the model", name)
		}
	}
	if timeout := l.req.Limits.Timeout; timeout > l.lifetime() {
		l.report(item{"exec", "timeout"}, ruleShadowed, SeverityWarning, "shorten it, or lengthen ttl",
			"a timeout of %s is never reached: the token ends after %s",
			formatDuration(timeout), formatDuration(l.lifetime()))
	}
}

func (l *linter) checkProgram(at item) {
	const fix = `rely on the file and network rules, and write "programs: any"; or leave it out`
	roots, _ := l.Program(at.name, l.host) // it has been resolved once already
	p, isFolder := splitRoot(roots[0])
	place, _ := l.View.Resolve(disk.FromToken(p))
	among := func(known []string) bool {
		return slices.ContainsFunc([]string{at.name, p}, func(name string) bool {
			return slices.Contains(known, strings.TrimRight(strings.TrimSuffix(path.Base(name), ".exe"), "0123456789."))
		})
	}
	switch {
	case l.effects.Write.Contains(p, isFolder):
		l.report(at, ruleInterpreter, SeverityNote, "list it under readonly too",
			"%q can be rewritten, and so made to do anything", at.name)
	case place.Info == nil:
		l.report(at, ruleNoMatch, SeverityWarning, "correct or remove it", "%q does not exist", at.name)
	case isFolder && l.holdsInterpreter(p), !isFolder && among(interpreters):
		l.report(at, ruleInterpreter, SeverityWarning, fix,
			"%q can run any code, so the list of programs holds nothing back", at.name)
	case !isFolder && among(buildTools):
		l.report(at, ruleInterpreter, SeverityNote, fix,
			"%q can be made to run any code, so the list only guards against accidents", at.name)
	}
}

func (l *linter) holdsInterpreter(dir string) bool {
	return slices.ContainsFunc(interpreters, func(name string) bool {
		at, err := l.View.Resolve(disk.FromToken(path.Join(dir, name)))
		return err == nil && at.IsFile()
	})
}

func looksSecret(variable string) bool {
	words := wordsOf(variable)
	switch lastOf(words) {
	case "key":
		return !slices.Contains(words, "public") && !slices.Contains(words, "cache")
	case "url", "uri":
		return anyAmong(words, storeWords)
	case "file", "path", "dir", "host", "mode", "enabled", "limit":
		return false
	}
	return anyAmong(words, secretWords)
}

func lastOf(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return words[len(words)-1]
}

func anyAmong(words, known []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(known, word) })
}

// wordsOf splits names such as send_email, sendEmail and API_TOKEN, in lower case.
func wordsOf(name string) []string {
	var spaced strings.Builder
	last := ' '
	for _, c := range name {
		if unicode.IsUpper(c) && unicode.IsLower(last) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(c))
		last = c
	}
	return strings.FieldsFunc(spaced.String(), func(c rune) bool { return !unicode.IsLetter(c) })
}
