package pathglob

import (
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"
)

// Fold removes differences of letter case.
func Fold(s string) string {
	for i := range len(s) {
		if c := s[i]; c >= utf8.RuneSelf || 'A' <= c && c <= 'Z' {
			return strings.Map(foldRune, s)
		}
	}
	return s
}

func foldRune(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

// A Room holds one folded path, so that a decision need not allocate. It can live
// on the stack.
type Room struct{ buf [512]byte }

// Fold is the function [Fold]. The result is good until the room is used again.
func (r *Room) Fold(s string) string {
	folded := r.buf[:0]
	for _, c := range s {
		switch {
		case 'A' <= c && c <= 'Z':
			c += 'a' - 'A'
		case c >= utf8.RuneSelf:
			c = foldRune(c)
		}
		folded = utf8.AppendRune(folded, c)
	}
	return unsafe.String(unsafe.SliceData(folded), len(folded))
}
