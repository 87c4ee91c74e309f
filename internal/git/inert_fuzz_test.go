package git

import (
	"slices"
	"testing"
)

// FuzzInertChange checks that an inert change leaves each setting that could run something as it
// was, by the reader that agrees with git.
func FuzzInertChange(f *testing.F) {
	const config = "[core]\n\tbare = false\n\tpager = less \\\n[remote \"o\"]\n\turl = https://example.com\n"
	f.Add(config, uint8(7), uint8(0), "\tfilemode = true\n")
	f.Add(config, uint8(99), uint8(0), "[alias]\n\ta = !b\n")
	f.Add("[user]\n\tname = a\n[core] editor = b\n", uint8(7), uint8(10), "# c\n")
	f.Fuzz(func(t *testing.T, before string, at, cut uint8, put string) {
		i := min(int(at), len(before))
		after := before[:i] + put + before[min(i+int(cut), len(before)):]
		if !IsInertChange(before, after, func(string) bool { return false }) {
			return
		}
		old := slices.DeleteFunc(ParseConfig(before), Setting.isInert)
		if now := slices.DeleteFunc(ParseConfig(after), Setting.isInert); !slices.Equal(now, old) {
			t.Errorf("%q has %q, and had %q", after, now, old)
		}
	})
}
