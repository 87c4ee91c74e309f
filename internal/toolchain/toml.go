package toolchain

import "strings"

// tomlSettings returns the text of a TOML file, with only the settings that commands get.
// Values are kept as they were written, so that none has to be understood.
func (b *builder) tomlSettings(f filter, file string) string {
	var text strings.Builder
	header, table := "", ""
	for _, statement := range tomlStatements(b.readSettings(f.program, file)) {
		if statement[0] == '[' {
			header, table = statement+"\n", tomlName(statement)+"."
			continue
		}
		key, value := cutTOMLKey(statement)
		if holdsCredential(table + key) {
			b.omit(f.program, "some in "+file)
			continue
		}
		if value, ok := b.portable(f, table+tomlName(key), value); ok {
			text.WriteString(header + key + " = " + value + "\n")
			header = ""
		}
	}
	return text.String()
}

// tomlName returns a key or a table's header as a plain dotted name.
func tomlName(text string) string {
	return strings.NewReplacer("[", "", "]", "", `"`, "", "'", "", " ", "", "\t", "").Replace(text)
}

func cutTOMLKey(statement string) (key, value string) {
	for i := 0; i < len(statement); i += tomlToken(statement[i:]) {
		if statement[i] == '=' {
			return strings.TrimSpace(statement[:i]), strings.TrimSpace(statement[i+1:])
		}
	}
	return statement, ""
}

// tomlStatements splits a file into its headers and settings, without comments.
func tomlStatements(text string) []string {
	var all []string
	var statement strings.Builder
	depth := 0
	for text = strings.TrimPrefix(text, "\ufeff") + "\n"; text != ""; {
		token := text[:tomlToken(text)]
		text = text[len(token):]
		switch token[0] {
		case '#':
			continue
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
		statement.WriteString(token)
		if token == "\n" && depth <= 0 {
			if trimmed := strings.TrimSpace(statement.String()); trimmed != "" {
				all = append(all, trimmed)
			}
			statement.Reset()
			depth = 0
		}
	}
	return all
}

// tomlToken returns the length of the comment, the string or else the one byte that starts text.
func tomlToken(text string) int {
	switch text[0] {
	case '#':
		line, _, _ := strings.Cut(text, "\n")
		return len(line)
	case '"', '\'':
	default:
		return 1
	}
	quote := text[:1]
	if strings.HasPrefix(text, strings.Repeat(quote, 3)) {
		quote = text[:3]
	}
	for i := len(quote); i < len(text); i++ {
		if text[i] == '\\' && quote[0] == '"' {
			i++
			continue
		}
		// A long string may end in quotes of its own, just before the closing three.
		endsLater := len(quote) == 3 && strings.HasPrefix(text[i+1:], quote)
		if strings.HasPrefix(text[i:], quote) && !endsLater {
			return i + len(quote)
		}
	}
	return len(text)
}
