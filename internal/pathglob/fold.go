package pathglob

import (
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/text/unicode/norm"
)

// FoldCase removes differences of letter case.
func FoldCase(s string) string {
	for i := range len(s) {
		if c := s[i]; c >= utf8.RuneSelf || 'A' <= c && c <= 'Z' {
			return strings.Map(foldRune, s)
		}
	}
	return s
}

func foldRune(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

// Fold removes differences of letter case and of Unicode normalisation. It composes
// twice, since some letters have a composed form in only one of their cases.
func Fold(s string) string { return norm.NFC.String(FoldCase(norm.NFC.String(s))) }

// Folds are a path or pattern by [FoldCase] and by [Fold]. A rule that denies has to
// try both: only the second equates two encodings of "é", and only in the first does
// "e*" match a name that begins with "e" and a combining accent.
type Folds [2]string

// FoldsOf returns the folds of s.
func FoldsOf(s string) Folds { return folds(s, FoldCase(s)) }

func folds(s, caseless string) Folds {
	// Text below the first combining mark is composed already.
	if !strings.ContainsFunc(s, func(r rune) bool { return r >= '\u0300' }) {
		return Folds{caseless, caseless}
	}
	return Folds{caseless, Fold(strings.Clone(s))} // the copy keeps s off the heap
}

// A Room holds one folded path, so that a decision need not allocate. It can live
// on the stack.
type Room struct{ buf [512]byte }

// FoldsOf is the function [FoldsOf]. The result is good until the room is used again.
func (r *Room) FoldsOf(s string) Folds {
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
	return folds(s, unsafe.String(unsafe.SliceData(folded), len(folded)))
}
