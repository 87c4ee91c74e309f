package shelf

import (
	"maps"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/writlet/writlet/delegation"
)

// FuzzText checks that a text is put in names that any store takes, and comes back whole
// beside that of a longer key.
func FuzzText(f *testing.F) {
	f.Add("k", "", uint16(0))
	f.Add("label1:a:b", "#001é😀", uint16(99))
	f.Add(strings.Repeat("k", 128), "😀", uint16(16<<10))   // the longest key and text
	f.Add(strings.Repeat("k", 128), "a😀b", uint16(10_922)) // and with pieces that end early
	f.Fuzz(func(t *testing.T, key, part string, times uint16) {
		if len(key) > 128 || strings.Contains(key, mark) || len(part)*int(times) > 64<<10 ||
			!utf8.ValidString(key) || !utf8.ValidString(part) || strings.Contains(key+part, "\x00") {
			return
		}
		store := new(delegation.MemoryStore)
		want := map[string]string{key: strings.Repeat(part, int(times)), key + "0": "other"}
		for key, text := range want {
			charges := Put(key, text, time.Hour)
			for _, c := range charges {
				if len(c.Counter) > 256 || !utf8.ValidString(c.Counter) {
					t.Fatalf("a counter is named %q", c.Counter)
				}
			}
			if over, err := store.Add(t.Context(), charges); over != "" || err != nil {
				t.Fatal(over, err)
			}
		}
		if over, _ := store.Add(t.Context(), Put(key, "again", time.Hour)); over != key {
			t.Errorf("a second text was stopped by %q", over)
		}
		if got, err := List(t.Context(), store, key); err != nil || !maps.Equal(got, want) {
			t.Errorf("got %.300q, %v", got, err)
		}
	})
}
