package agent

import (
	"encoding/json"
	"maps"
	"regexp"
	"strings"
)

// A tree is a file of settings, as JSON decodes.
type tree map[string]any

func (t tree) at(path string) any {
	var value any = t
	for name := range strings.SplitSeq(path, ".") {
		value = asTree(value)[name]
	}
	return value
}

func asTree(value any) tree {
	if t, ok := value.(tree); ok {
		return t
	}
	t, _ := value.(map[string]any)
	return t
}

func (t tree) text(path string) string {
	text, _ := t.at(path).(string)
	return text
}

// tables returns the tables in the one at path, by name.
func (t tree) tables(path string) map[string]tree {
	all := map[string]tree{}
	for name, value := range asTree(t.at(path)) {
		all[name] = asTree(value)
	}
	return all
}

const quoted = `"(?:[^"\\]|\\.)*"`

var (
	comment       = regexp.MustCompile(quoted + `|//.*|(?s:/\*.*?\*/)`)
	trailingComma = regexp.MustCompile(quoted + `|,\s*[\]}]`)
	tomlTable     = regexp.MustCompile(`^\s*\[+([^\]]*)\]`)
	tomlText      = regexp.MustCompile(`^\s*([\w.-]+)\s*=\s*(?:"([^"\\]*)"|'([^']*)')`)
)

func parseSettings(file, text string) (tree, error) {
	text = strings.TrimPrefix(text, "\ufeff")
	settings := tree{}
	if strings.HasSuffix(file, ".toml") {
		addTOML(settings, text)
		return settings, nil
	}
	text = comment.ReplaceAllStringFunc(text, func(s string) string {
		if s[0] == '"' {
			return s
		}
		return " "
	})
	text = trailingComma.ReplaceAllStringFunc(text, func(s string) string { return strings.TrimPrefix(s, ",") })
	if strings.TrimSpace(text) == "" {
		return settings, nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var decoded tree // nil, for null
	err := decoder.Decode(&decoded)
	maps.Copy(settings, decoded)
	return settings, err
}

// addTOML takes only plain strings under plain headers. An endpoint that is spelt otherwise
// is not granted, and its denial says so.
func addTOML(settings tree, text string) {
	table := ""
	for line := range strings.Lines(text) {
		if m := tomlTable.FindStringSubmatch(line); m != nil {
			table = strings.NewReplacer(`"`, "", " ", "").Replace(m[1]) + "."
		} else if m := tomlText.FindStringSubmatch(line); m != nil {
			names, at := strings.Split(table+m[1], "."), settings
			for _, name := range names[:len(names)-1] {
				if asTree(at[name]) == nil {
					at[name] = tree{}
				}
				at = asTree(at[name])
			}
			at[names[len(names)-1]] = m[2] + m[3]
		}
	}
}
