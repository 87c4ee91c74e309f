package pending

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/writlet/writlet/delegation"
)

func digestOf(n int) string { return strings.Repeat(fmt.Sprintf("%08x", n), 8) }

// FuzzQuestion checks that a question and its answer read back the same, and that a yes is
// handed out once, whatever the counters of other calls are named.
func FuzzQuestion(f *testing.F) {
	f.Add(`{"a":"#001:é"}`, "desk", "")
	f.Add("\x00<\u2028", "a:b", "1:q#000null\n1:a\n1:u\nx:q#\n2:q#000{\"expires\":\"9999-01-01T00:00:00Z\"}\n:::")
	key := delegation.GenerateKey()
	f.Fuzz(func(t *testing.T, args, by, others string) {
		if !utf8.ValidString(args) || !utf8.ValidString(by) || len(by) > 256 {
			return
		}
		ctx, store := t.Context(), new(delegation.MemoryStore)
		for name := range strings.SplitSeq(others, "\n") {
			other := delegation.Charge{Counter: prefix + digestOf(2)[:digestKept] + ":" + name, Amount: 1, Limit: 1}
			if _, err := store.Add(ctx, []delegation.Charge{other}); err != nil {
				t.Fatal(err)
			}
		}
		q := Question{Digest: digestOf(1), Args: args, Subject: by}
		id, answer, err := Ask(ctx, store, q)
		if errors.Is(err, ErrTooLarge) {
			return
		} else if err != nil || answer != nil {
			t.Fatalf("asking gave %+v, %v", answer, err)
		}
		if got, err := Reply(ctx, store, id, true, by, key); err != nil || got.Args != args || got.Subject != by {
			t.Fatalf("it reads back as %+v, %v", got, err)
		}
		if _, answer, err = Ask(ctx, store, q); err != nil || answer == nil || answer.By != by || answer.Approval == "" {
			t.Fatalf("the answer is %+v, %v", answer, err)
		}
		if again, answer, err := Ask(ctx, store, q); err != nil || answer != nil || again == id {
			t.Errorf("a used yes gave %+v, %v", answer, err)
		}
	})
}
