// Package spelling finds the known name that a misspelt one is nearest to.
package spelling

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name that takes the fewest edits of word, and how many.
func Nearest(word string, known []string) (best string, distance int) {
	word = strings.ToLower(word[:min(len(word), 64)]) // the comparison is quadratic
	for i, name := range known {
		if d := levenshtein.ComputeDistance(word, name); i == 0 || d < distance {
			best, distance = name, d
		}
	}
	return best, distance
}

// Check returns an error unless name is known. Kind says what it is a name of.
func Check(kind, name string, known []string) error {
	if slices.Contains(known, name) {
		return nil
	}
	best, _ := Nearest(name, known)
	return fmt.Errorf("unknown %s %.60q; the nearest is %q, of %s", kind, name, best, strings.Join(known, ", "))
}
