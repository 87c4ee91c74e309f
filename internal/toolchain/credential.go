package toolchain

import (
	"regexp"
	"strings"
	"sync"
)

// patterns are compiled when first needed, and not by every helper process.
var patterns = sync.OnceValue(func() (p struct {
	userInfo, query, urlStart, sshUser, secretName, secretText, number *regexp.Regexp
}) {
	// A password may hold any character, so after a ":" this takes all up to the last "@".
	p.userInfo = regexp.MustCompile(`://([^/\s]*[:@]\S*@|[^/\s]*@)`)
	p.query = regexp.MustCompile(`(://[^\s?#]*)[?#][^\s,|"']*`)
	p.urlStart = regexp.MustCompile(`[,|]\s*[a-z+]+://`)
	p.sshUser = regexp.MustCompile(`ssh://[\w.-]+@`)

	const words = `token|secret|passw(or)?d|passphrase|credential|(api|access|private)[-_]?key`
	p.secretName = regexp.MustCompile(`(?i)` + words + `|(^|[^a-z])(auth|otp|pin|key)($|[^a-z])|pass$`)
	p.secretText = regexp.MustCompile(`(?i)` + strings.Join([]string{
		`(` + words + `|authorization|cookie)\w*["']?\s*[=:]\s*["']?[^\s"'$]`, // but not one taken from a variable
		`--[\w-]*(` + words + `)["',]*\s+["']?[^\s"'$-]`,
		`([._-]|-D)(pass|pwd|login)=["']?[^\s"'$]`,
		`\bbearer\s+[^\s"'$]`,
		`\s(-u|--user)[\s=]*["']?[\w.@-]+:[^\s"'$]`,
		`\bsshpass\s+-p`,
		`\b(gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk-|npm_|AKIA)[\w-]{16}`,
		`PRIVATE KEY-----`,
	}, "|"))
	p.number = regexp.MustCompile(`^-?\d{1,9}$`)
	return p
})

// withoutCredentials takes the user name, password and query out of each URL in
// a value. It cannot tell a credential that is part of a URL's path.
func withoutCredentials(value string) string {
	p := patterns()
	var b strings.Builder
	from := 0
	for _, next := range append(p.urlStart.FindAllStringIndex(value, -1), []int{len(value)}) {
		part := p.userInfo.ReplaceAllString(value[from:next[0]], "://")
		b.WriteString(p.query.ReplaceAllString(part, "$1"))
		from = next[0]
	}
	return b.String()
}

// holdsCredential reports whether free text, such as a command line, shows one of
// the usual forms of a credential.
func holdsCredential(text string) bool {
	text = patterns().sshUser.ReplaceAllString(text, "ssh://")
	return withoutCredentials(text) != text || patterns().secretText.MatchString(text)
}

// namesCredential reports whether a setting's name says that it is a credential.
func namesCredential(name string) bool { return patterns().secretName.MatchString(name) }

// isSwitch reports whether a value is a boolean or a small number. Such a setting
// can be copied without knowing what it means.
func isSwitch(value string) bool {
	switch strings.ToLower(value) {
	case "true", "false", "yes", "no", "on", "off":
		return true
	}
	return patterns().number.MatchString(value)
}
