package spelling

import "testing"

func TestNearest(t *testing.T) {
	for word, want := range map[string]struct {
		best     string
		distance int
	}{
		"write": {"write", 0}, "WRITE": {"write", 0}, "wirte": {"write", 2}, "rite": {"write", 1},
		"reads": {"read", 1}, "réad": {"read", 1}, "": {"read", 4}, "read-only": {"readonly", 1},
	} {
		if best, distance := Nearest(word, []string{"read", "write", "readonly"}); best != want.best || distance != want.distance {
			t.Errorf("%q: got %q at %d", word, best, distance)
		}
	}
}
