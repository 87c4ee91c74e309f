package storetest

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/pending"
)

func lister(t *testing.T, s delegation.Store) delegation.Lister {
	l, ok := s.(delegation.Lister)
	if !ok {
		t.Fatalf("%T cannot list", s)
	}
	return l
}

func listing(t *testing.T, s delegation.Store) {
	Add(t, s, "", Charge("a%", 1, 1), Charge("a%é😀", 1, 1), Charge("ab", 1, 1), Charge("A%", 1, 1), Charge("a%0", 0, 1),
		delegation.Charge{Counter: "a%gone", Amount: 1, Limit: 1, Keep: time.Microsecond})
	time.Sleep(10 * time.Millisecond)
	names, err := lister(t, s).List(t.Context(), "a%")
	if slices.Sort(names); err != nil || !slices.Equal(names, []string{"a%", "a%é😀"}) {
		t.Errorf("got %q, %v", names, err)
	}
}

// questions has many callers ask one question, answer it and take the answer, all at once.
func questions(t *testing.T, s delegation.Store) {
	store, key := lister(t, s), delegation.GenerateKey()
	q := pending.Question{Digest: strings.Repeat("d", 64), Text: strings.Repeat("é#\x00😀", 1000)}
	count := func(try func() (bool, error)) int64 {
		var passed atomic.Int64
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				if ok, err := try(); err != nil {
					t.Error(err)
				} else if ok {
					passed.Add(1)
				}
			})
		}
		wg.Wait()
		return passed.Load()
	}
	ask := func() (bool, error) {
		_, answer, err := pending.Ask(t.Context(), store, q)
		return answer != nil, err
	}
	for range 2 { // the callers who came too late have asked again
		early := count(ask)
		waiting, err := pending.List(t.Context(), store)
		if err != nil || early != 0 || len(waiting) != 1 || waiting[0].Text != q.Text {
			t.Fatalf("%d passed unanswered, and %d questions wait: %v", early, len(waiting), err)
		}
		answers := count(func() (bool, error) {
			_, err := pending.Reply(t.Context(), store, waiting[0].ID, true, "desk", key)
			if errors.Is(err, pending.ErrUnknown) {
				return false, nil
			}
			return true, err
		})
		if uses := count(ask); answers != 1 || uses != 1 {
			t.Fatalf("it took %d answers, and passed %d times", answers, uses)
		}
	}
}
