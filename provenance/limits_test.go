package provenance

import (
	"fmt"
	"slices"
	"testing"
)

func TestHowManyLinksMayComeBeforeANoteOfReplacement(t *testing.T) {
	for between, want := range map[int][]string{256: {"link", "note", "call"}, 257: {"note", "call"}} {
		var got []string
		m := newMatcher(Filter{Token: "old"}, func(r *Record) bool {
			got = append(got, r.ID)
			return true
		})
		others := func(prefix string, count int) {
			for n := range count {
				id := fmt.Sprint(prefix, n)
				m.offer(&Record{ID: id, Token: id, Link: &Link{ID: id}})
			}
		}
		others("before", 255) // the last of a generation is forgotten soonest
		m.offer(&Record{ID: "link", Token: "new", Link: &Link{ID: "new"}})
		others("between", between)
		const reason = "in place of link old"
		m.offer(&Record{ID: "note", Kind: KindNote, Token: "new", Tool: "token.replaced", Reason: reason})
		m.offer(&Record{ID: "call", Kind: KindCall, Token: "new"})
		if !slices.Equal(got, want) {
			t.Errorf("with %d links between, got %q, want %q", between, got, want)
		}
	}
}
