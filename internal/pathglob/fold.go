package pathglob

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// FoldCase removes differences of letter case.
func FoldCase(s string) string { return strings.Map(foldRune, s) }

func foldRune(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

// Fold removes differences of letter case and of Unicode normalisation. It composes
// twice, since some letters have a composed form in only one of their cases.
func Fold(s string) string { return norm.NFC.String(FoldCase(norm.NFC.String(s))) }

// Folds are a path or pattern by [FoldCase] and by [Fold]. A rule that denies has to
// try both: only the second equates two encodings of "é", and only in the first does
// "e*" match a name that begins with "e" and a combining accent.
type Folds [2]string

// FoldsOf returns the folds of s.
func FoldsOf(s string) Folds { return Folds{FoldCase(s), Fold(s)} }
