package toolset

import (
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
)

// declaration finds the charset that a page names for itself, however far down.
var declaration = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:\A\s*<\?xml[^>]*\bencoding|<meta[^>]*\bcharset)\s*=\s*["']?([\w.:-]+)`)
})

func toUTF8(body []byte, contentType string) []byte {
	encoding, name, certain := charset.DetermineEncoding(body, contentType)
	// That is its fallback. It looks at the first kilobyte only, and knows no XML.
	if !certain && name == "windows-1252" {
		if mostlyUTF8(body) {
			return []byte(decode(body))
		}
		if m := declaration().FindSubmatch(body); m != nil {
			// What could be read as ASCII is not UTF-16, whatever it says.
			if declared, name := charset.Lookup(string(m[1])); declared != nil && !strings.HasPrefix(name, "utf-16") {
				encoding = declared
			}
		}
	}
	if text, err := encoding.NewDecoder().Bytes(body); err == nil {
		return text
	}
	return body
}

// mostlyUTF8 forgives a few stray bytes. Other encodings seldom form UTF-8 by chance.
func mostlyUTF8(data []byte) bool {
	var good, stray int
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if size > 1 {
			good++
		} else if r == utf8.RuneError {
			stray++
		}
		data = data[size:]
	}
	return good >= 2*stray
}
