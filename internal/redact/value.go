package redact

import "strings"

const (
	wordQuote = "\x00"
	quotes    = `"'` + wordQuote
	blanks    = " \t"
	digits    = "0123456789"
	// operators end what is not in quotes, so that the next command is still shown.
	operators = ";&|<>()`\r\n" + quotes
)

// A quote is the text that opened a quotation and will close it, or else empty.
type quote string

// quoteAt returns the quote that text begins with. An escaped one counts, as in a string within a string.
func quoteAt(text string) quote {
	n := len(text) - len(strings.TrimPrefix(text, `\`))
	if n < len(text) && strings.IndexByte(quotes, text[n]) >= 0 {
		return quote(text[:n+1])
	}
	return ""
}

// isLiteral reports whether a shell leaves alone what is inside q.
func (q quote) isLiteral() bool { return q == "'" || q == wordQuote }

// length returns how much of text is one value. Outside quotes, any byte in stops ends it too.
func (q quote) length(text, stops string) int {
	for i := 0; i < len(text); i++ {
		rest := text[i:]
		runsCommand := strings.HasPrefix(rest, "$(") || rest[0] == '`'
		switch {
		case q == "" && (quoteAt(rest) != "" || strings.IndexByte(stops, rest[0]) >= 0):
			return i
		case q != "" && strings.HasPrefix(rest, string(q)), rest[:1] == wordQuote:
			return i
		case runsCommand && !q.isLiteral(), rest[0] == '\n' && q != wordQuote:
			return i
		case rest[0] == '\\' && !q.isLiteral():
			if len(rest) == 1 || rest[1] == '\n' {
				return i
			}
			i++
		}
	}
	return len(text)
}

// listLength is length for pairs that an operator joins, as in a query or cookies.
// Outside quotes it goes past that operator only to a further NAME=.
func (q quote) listLength(text, stops string, joiner byte) int {
	const maxBare = 8 // names in a row with no value; it keeps the work linear
	end := q.length(text, stops)
	next := end
	for bare := 0; q == "" && bare < maxBare && next < len(text) && text[next] == joiner; bare++ {
		next++
		if joiner == ';' && strings.HasPrefix(text[next:], " ") {
			next++
		}
		n := q.length(text[next:], operators+blanks)
		if strings.Contains(text[next:next+n], "=") {
			end = next + n
			bare = 0
		}
		next += n
	}
	return end
}

// isReference reports whether value only names a variable, as $API_TOKEN does.
func isReference(value string) bool {
	name, ok := strings.CutPrefix(value, "$")
	name = strings.TrimSuffix(strings.TrimPrefix(name, "{"), "}")
	return ok && name != "" && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"+digits) == ""
}

func isWordByte(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '_' || c == '-' || c == '.'
}

// wordLength returns how many bytes at the start of text could be a name or an option.
func wordLength(text string) int {
	for i := range len(text) {
		if !isWordByte(text[i]) {
			return i
		}
	}
	return len(text)
}
