// Package spelling finds the known name that a misspelt one is nearest to.
package spelling

import (
	"fmt"
	"slices"
	"strings"
)

// Nearest returns the known name that takes the fewest edits of word, and how many.
func Nearest(word string, known []string) (best string, distance int) {
	word = strings.ToLower(word[:min(len(word), 64)]) // the comparison is quadratic
	for i, name := range known {
		if d := edits([]rune(word), []rune(name)); i == 0 || d < distance {
			best, distance = name, d
		}
	}
	return best, distance
}

// edits is Levenshtein's distance. It is not worth one of the few modules that the core may link.
func edits(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// Check returns an error unless name is known. Kind says what it is a name of.
func Check(kind, name string, known []string) error {
	if slices.Contains(known, name) {
		return nil
	}
	best, _ := Nearest(name, known)
	return fmt.Errorf("unknown %s %.60q; the nearest is %q, of %s", kind, name, best, strings.Join(known, ", "))
}
