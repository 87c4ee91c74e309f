package stage

import (
	"strings"
	"testing"
)

func TestLossesPastTheTenthAreCounted(t *testing.T) {
	for count, isCut := range map[int]bool{10: false, 11: true} {
		notes := notesOf(make([]loss, count))
		if len(notes) != count || strings.Contains(notes[count-1], "has 1 more") != isCut {
			t.Errorf("%d give %q", count, notes)
		}
	}
}
