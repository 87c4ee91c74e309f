// Package redact takes credentials out of command lines, arguments and messages,
// and leaves the rest readable.
//
// It knows a credential by where it stands, by the prefix that its issuer gives it,
// or as a value that the host holds. It is meant for honest mistakes. It does not find
// a credential that nothing marks as one, and it does not stop a writer from passing
// other text off as a credential.
package redact

import (
	"cmp"
	"slices"
	"strings"
)

// marker stands in place of a credential.
const marker = "[withheld]"

// A span is the bytes of one credential.
type span struct{ start, end int }

// Text returns text with the marker in place of each credential.
func Text(text string) string { return replace(text, find(text)) }

// words is Text for a list, such as a program's arguments, in which one item may say what the next is.
func words(list []string) []string {
	// Each is put in quotes of a kind that no argument can hold.
	line := wordQuote + strings.Join(list, wordQuote+" "+wordQuote) + wordQuote
	spans := find(line)
	out := make([]string, len(list))
	start := len(wordQuote)
	for i, word := range list {
		end := start + len(word)
		var own []span
		for len(spans) > 0 && spans[0].start < end {
			if part := (span{max(spans[0].start-start, 0), min(spans[0].end, end) - start}); part.start < part.end {
				own = append(own, part)
			}
			if spans[0].end > end {
				break
			}
			spans = spans[1:]
		}
		out[i] = replace(word, own)
		start = end + len(wordQuote+" "+wordQuote)
	}
	return out
}

// find returns the credentials in text, in order and apart.
func find(text string) []span {
	s := scanner{text: text}
	s.scan()
	all := slices.Concat(s.found, findKnown(text))
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var merged []span
	for _, next := range all {
		if last := len(merged) - 1; last >= 0 && next.start <= merged[last].end {
			merged[last].end = max(merged[last].end, next.end)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

func replace(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	var b strings.Builder
	done := 0
	for _, s := range spans {
		b.WriteString(text[done:s.start])
		b.WriteString(marker)
		done = s.end
	}
	b.WriteString(text[done:])
	return b.String()
}
