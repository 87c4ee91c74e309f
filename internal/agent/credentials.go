package agent

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/redact"
)

// anyText is a string of JSON or TOML.
const anyText = `(?s:"""(?:[^\\]|\\.)*?"""|'''.*?''')|` + quoted + `|'[^'\n]*'`

var (
	// A piece is a comment, a TOML header, or a string or brace with the name that it is the value of, if any.
	piece = regexp.MustCompile(`(?://|#).*|(?s:/\*.*?\*/)|(?m:^[ \t]*\[+[ \t]*([\w-]+(?:\..*?)?)[ \t]*\]+)|` +
		`(?:(` + anyText + `|[\w.-]+)(\s*[:=]\s*))?(` + anyText + `|[{}])`)

	credentialName = regexp.MustCompile(
		`(?i)(key|token|secret|pass(word)?|credentials?|cookie|\bauth(orization)?|\bpat)["']?$`)
	reference = regexp.MustCompile(`^(\w+ )?(\$\{?[A-Z_][A-Z0-9_]*(:-)?\}?|\{env:\w+\})$`)

	// Variables and headers hold credentials under any name, so only those of a known kind are kept.
	variables     = regexp.MustCompile(`(?i)(^|[."'_])(env|environment|headers|set)($|[."'])`)
	harmlessName  = regexp.MustCompile(`(?i)(model|region|mode|level|_env|content-type|accept)["']?$`)
	harmlessValue = regexp.MustCompile(`^(?i:\d{1,9}|true|false|~?(/[\w.@-]{1,32})+/?|https?://[^?#@]*)$`)
)

// withoutCredentials empties the values that may be credentials, in JSON and TOML alike, and takes
// those that have a known form out of all others. Comments go, since old keys stay in them.
func withoutCredentials(text string) string {
	tables := []string{""} // the names of those that are open, after the last header
	lastItem := ""
	return piece.ReplaceAllStringFunc(text, func(whole string) string {
		m := piece.FindStringSubmatch(whole)
		header, name, before, written := m[1], m[2], m[2]+m[3], m[4]
		switch {
		case header != "":
			tables[0] = header
			return whole
		case written == "":
			return ""
		case written == "{":
			tables = append(tables, name)
			return whole
		case written == "}":
			tables = tables[:max(len(tables)-1, 1)]
			return whole
		}
		var value string
		if json.Unmarshal([]byte(written), &value) != nil {
			value = strings.Trim(written, written[:1]) // one of TOML's own forms
		}
		if name == "" && strings.HasPrefix(lastItem, "-") {
			name = lastItem // a flag, in a list of arguments
		}
		lastItem = value
		clean := cleaned(name, value, slices.ContainsFunc(tables, variables.MatchString) || isDottedVariable(name))
		if clean == value {
			return whole
		}
		data, _ := json.Marshal(clean) // strings always encode
		return before + string(data)
	})
}

// isDottedVariable reports whether a name is TOML's for one, such as env.NAME.
func isDottedVariable(name string) bool {
	table, _, ok := strings.Cut(name, ".")
	return ok && variables.MatchString(table)
}

func cleaned(name, value string, isVariable bool) string {
	switch {
	case reference.MatchString(value), strings.Trim(name, `"'`) == "env_key" && variableIn.MatchString(value):
		return value
	case credentialName.MatchString(name),
		isVariable && !harmlessName.MatchString(name) && !harmlessValue.MatchString(value):
		return ""
	}
	return redact.Text(value)
}
