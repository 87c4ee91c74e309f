package secret

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// An escapable is a text whose characters may each be as they are or escaped, since
// no two encoders agree on which to escape. None escapes a letter or digit of ASCII.
type escapable []piece

// A piece is a run of letters and digits, or one other character.
type piece struct {
	plain   []byte
	escapes [][]byte // in any case
}

var named = map[rune][]string{
	' ': {"+"}, '\t': {`\t`}, '/': {`\/`}, '\\': {`\\`},
	'"': {`\"`, "&quot;"}, '\'': {"&apos;"}, '&': {"&amp;"}, '<': {"&lt;"}, '>': {"&gt;"},
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

func newEscapable(text string) (e escapable) {
	for text != "" {
		size := len(text) - len(strings.TrimLeftFunc(text, isAlphanumeric))
		var escapes [][]byte
		if size == 0 {
			_, size = utf8.DecodeRuneInString(text)
			escapes = escapesOf(text[:size])
		}
		e = append(e, piece{[]byte(text[:size]), escapes})
		text = text[size:]
	}
	return e
}

// escapesOf returns the spellings of one character in a URL, JSON and HTML.
func escapesOf(character string) [][]byte {
	r, _ := utf8.DecodeRuneInString(character)
	var inURL, inJSON []byte
	for _, b := range []byte(character) {
		inURL = fmt.Appendf(inURL, "%%%02x", b)
	}
	for _, unit := range utf16.AppendRune(nil, r) {
		inJSON = fmt.Appendf(inJSON, `\u%04x`, unit)
	}
	all := [][]byte{inURL, inJSON}
	for _, inHTML := range []string{"&#%d;", "&#%03d;", "&#x%x;"} {
		all = append(all, fmt.Appendf(nil, inHTML, r))
	}
	for _, name := range named[r] {
		all = append(all, []byte(name))
	}
	return all
}

// longest returns the most bytes that a match can have.
func (e escapable) longest() (n int) {
	for _, p := range e {
		most := len(p.plain)
		for _, escape := range p.escapes {
			most = max(most, len(escape))
		}
		n += most
	}
	return n
}

// find returns the offset and length of the first match in data, or -1.
func (e escapable) find(data []byte) (offset, length int) {
	for ; ; offset++ {
		i := e.next(data[offset:])
		if i < 0 {
			return -1, 0
		}
		offset += i
		if length = e.match(data[offset:]); length > 0 {
			return offset, length
		}
	}
}

// next returns the first offset in data at which e could begin, or -1.
func (e escapable) next(data []byte) int {
	if e[0].escapes == nil {
		return bytes.Index(data, e[0].plain)
	}
	return slices.IndexFunc(data, func(b byte) bool { return b == e[0].plain[0] || strings.IndexByte(`%\&+`, b) >= 0 })
}

// match returns the length of the longest spelling of e that begins data, or zero.
// A "%" can be itself or begin an escape, so several readings are followed at once.
func (e escapable) match(data []byte) int {
	// A response can make this run for each of its bytes, so it must not allocate.
	ends := append(make([]int, 0, 8), 0) // where each reading of the pieces so far ends
	next := make([]int, 0, 8)
	for _, p := range e {
		for _, at := range ends {
			rest := data[at:]
			if bytes.HasPrefix(rest, p.plain) {
				next = append(next, at+len(p.plain))
			}
			for _, escape := range p.escapes {
				if len(rest) >= len(escape) && bytes.EqualFold(rest[:len(escape)], escape) {
					next = append(next, at+len(escape))
				}
			}
		}
		if len(next) == 0 {
			return 0
		}
		slices.Sort(next)
		ends, next = slices.Compact(next), ends[:0]
	}
	return ends[len(ends)-1]
}
