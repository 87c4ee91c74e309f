package capability

import (
	"net/url"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// Links allows a text in which c allows each URL. Under [Vouched], one passes if it or its host is
// vouched for. Finding URLs is a heuristic: a reader may follow one that is disguised.
func Links(c Constraint) Constraint {
	if err := c.Err(); err != nil {
		return Constraint{err: err}
	}
	return validated(encoded{Type: "writlet:links", Constraint: new(c.encode())}, nil)
}

type links struct{ link rule }

func (r links) allows(v value) bool { return v.isText() && v.everyLink(r.link.allows) }

func (r links) subsumes(child rule) bool {
	if c, ok := child.(links); ok {
		return r.link.subsumes(c.link)
	}
	return narrows(r, child)
}

// What mail and chat programs make a link of: a scheme, "//" as Markdown and HTML
// have it, "www.", or a domain with a path or a query.
// A bounded repeat would multiply the work for each byte.
var linkStart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)[a-z][a-z0-9+.-]*://|\b(?:https?|ftp):[^\s]|//[\pL\d]|\bwww\.[\pL\d]|` +
		`[\pL\d][\pL\d.-]*\.\pL{2,}(?::\d+)?(?:/|[?#]\w)`)
})

func endsLink(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune("<>\"'`()[]", c) }

// everyLink reports whether ok holds for each URL in a text.
func (v value) everyLink(ok func(value) bool) bool {
	// How much of the text follows the present word, and that word's last "@". So a word is read once.
	afterWord, afterAt := len(v.text), 0
	for text := v.text; ; {
		at := linkStart().FindStringIndex(text)
		if at == nil {
			return true
		}
		text = text[at[0]:]
		end := strings.IndexFunc(text, endsLink)
		if end < 0 {
			end = len(text)
		}
		found := strings.TrimRight(text[:end], ".,;:!?")
		text = text[end:] // a link begins with none of what ends one
		scheme, _, _ := strings.Cut(found, ":")
		if !strings.Contains(found, "://") && strings.ContainsAny(scheme, "./") {
			found = "https://" + strings.TrimPrefix(found, "//")
		}
		link := value{text: found, method: "GET", isVouched: v.isVouched}
		// A link that goes on past a bracket or a quote may have its real host there.
		if len(text) <= afterWord {
			word := text
			if space := strings.IndexFunc(text, unicode.IsSpace); space >= 0 {
				word = text[:space]
			}
			afterWord, afterAt = len(text)-len(word), len(text)-1-strings.LastIndexByte(word, '@')
		}
		if u, err := url.Parse(found); err != nil || u.User != nil || u.Path == "" && afterAt < len(text) {
			link.text += text[:min(len(text)-afterWord, maxAddress)]
		} else if u.Scheme == "https" || u.Scheme == "http" { // under another, it need not be where the link leads
			link.host = strings.ToLower(u.Host)
		}
		if !ok(link) {
			return false
		}
	}
}
