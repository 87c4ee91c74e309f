package flow

import (
	"maps"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

func conversation(store delegation.Store) *Conversation {
	return Of(store, []delegation.Link{{ID: "root", Expires: time.Now().Add(time.Hour)}}, "")
}

// FuzzCause checks that any read gives a cause that a store takes and a terminal can show, that
// it reads back the same, and that clearing its label leaves nothing of it.
func FuzzCause(f *testing.F) {
	f.Add("inbox#000", "", false)
	f.Add("", "https://example.com/a?key=1", true)
	f.Add("", "/"+strings.Repeat("\xff\x00\U000e0001", 99), false)
	f.Fuzz(func(t *testing.T, tool, target string, isNet bool) {
		e := capability.Effect{Kind: capability.EffectRead, Target: target}
		if isNet {
			e.Kind = capability.EffectNet
		}
		cause := Cause(tool, e)
		if !utf8.ValidString(cause) || strings.ContainsFunc(cause, unicode.IsControl) {
			t.Fatalf("the cause is %q", cause)
		}
		store := new(delegation.MemoryStore)
		c, name := conversation(store), strings.Repeat("n", 64)
		if isNew, err := c.Set(t.Context(), name, cause); !isNew || err != nil {
			t.Fatal(isNew, err)
		}
		if got, err := c.Labels(t.Context()); err != nil || !maps.Equal(got, map[string]string{name: cause}) {
			t.Fatalf("%q reads back as %q, %v", cause, got, err)
		}
		err := c.Clear(t.Context(), name, cause)
		if left, _ := store.List(t.Context(), "label"); err != nil || len(left) > 0 {
			t.Errorf("clearing left %q, %v", left, err)
		}
	})
}
