package toolchain

import (
	"regexp"
	"strings"
)

// A setting is one "key = value" of an INI or TOML file, as it was written.
type setting struct{ section, key, value string }

// settings reads the one-line settings of such a file. With continued, an
// indented line adds to the value before it, as pip has it.
func settings(text string, continued bool) []setting {
	var all []setting
	section, open := "", false
	for raw := range strings.Lines(text) {
		line := strings.TrimSpace(raw)
		key, value, isPair := strings.Cut(line, "=")
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case continued && open && (raw[0] == ' ' || raw[0] == '\t'):
			all[len(all)-1].value += " " + line
		case line[0] == '[':
			section, _, _ = strings.Cut(line[1:], "]")
			open = false
		case isPair:
			all, open = append(all, setting{section, strings.TrimSpace(key), strings.TrimSpace(value)}), true
		}
	}
	return all
}

var (
	// A password may hold any character, so after a ":" this takes all up to the last "@".
	userInfo = regexp.MustCompile(`://([^/\s]*[:@]\S*@|[^/\s]*@)`)
	query    = regexp.MustCompile(`(://[^\s?#]*)[?#][^\s,|"']*`)
	urlStart = regexp.MustCompile(`[,|]\s*[a-z+]+://`)
)

// withoutCredentials takes the user name, password and query out of each URL in
// a value. It cannot tell a credential that is part of a URL's path.
func withoutCredentials(value string) string {
	var b strings.Builder
	from := 0
	for _, next := range append(urlStart.FindAllStringIndex(value, -1), []int{len(value)}) {
		b.WriteString(query.ReplaceAllString(userInfo.ReplaceAllString(value[from:next[0]], "://"), "$1"))
		from = next[0]
	}
	return b.String()
}
