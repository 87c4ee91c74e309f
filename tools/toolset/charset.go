package toolset

import (
	"bytes"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// toUTF8 decodes a body as its BOM, its Content-Type or an HTML page's meta tag
// says, and otherwise as UTF-8. Bytes that do not fit become U+FFFD.
func toUTF8(body []byte, contentType string, isHTML bool) ([]byte, error) {
	// Where nothing is declared, the library takes Windows-1252 unless it is shown valid UTF-8 beyond ASCII.
	sample := []byte("é ")
	if isHTML {
		sample = append(sample, bytes.ToValidUTF8(body, nil)...)
	}
	declared, _, _ := charset.DetermineEncoding(sample, contentType)
	text, _, err := transform.Bytes(unicode.BOMOverride(declared.NewDecoder()), body)
	return bytes.ToValidUTF8(text, []byte(replacement)), err
}

const replacement = "\uFFFD"
