package pending

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet/delegation"
)

func ask(t *testing.T, store delegation.Lister, n int, q Question, want error) string {
	t.Helper()
	q.Digest = digestOf(n)
	id, _, err := Ask(t.Context(), store, q)
	if !errors.Is(err, want) {
		t.Fatalf("question %d: got %v, want %v", n, err, want)
	}
	return id
}

func TestFiftyWaitForOneSubject(t *testing.T) {
	store, q := new(delegation.MemoryStore), Question{Subject: "one"}
	for n := range 50 {
		ask(t, store, n, q, nil)
	}
	ask(t, store, 50, q, ErrTooMany)
	ask(t, store, 51, Question{Subject: "another"}, nil)
	first := ask(t, store, 0, q, nil)
	if _, err := Reply(t.Context(), store, first, false, "desk", delegation.GenerateKey()); err != nil {
		t.Fatal(err)
	}
	ask(t, store, 50, q, nil)
	ask(t, store, 52, q, ErrTooMany)
}

func TestFiveThousandWaitForOneIssuer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // so that all fall in the same windows
		store := new(delegation.MemoryStore)
		for n := range 100 {
			places := Question{Subject: fmt.Sprint(n), Asked: time.Now()}.places(50 - int64(n/99))
			if over, err := store.Add(t.Context(), places); over != "" || err != nil {
				t.Fatal(over, err)
			}
		}
		ask(t, store, 1, Question{Subject: "the last"}, nil)
		ask(t, store, 2, Question{Subject: "one more"}, ErrTooMany)
		ask(t, store, 3, Question{Issuer: "another"}, nil)
	})
}

func TestTheLargestQuestionIsKeptWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // so that its times have one length
		store := new(delegation.MemoryStore)
		list := func() []Question {
			all, err := List(t.Context(), store)
			if err != nil {
				t.Fatal(err)
			}
			return all
		}
		ask(t, store, 0, Question{}, nil)
		empty, _ := json.Marshal(list()[0])
		text := strings.Repeat("a", 16<<10-len(empty))
		time.Sleep(time.Second)
		ask(t, store, 1, Question{Text: text}, nil)
		ask(t, store, 2, Question{Text: text + "a"}, ErrTooLarge)
		if all := list(); len(all) != 2 || all[1].Text != text {
			t.Errorf("%d wait, and the last is not whole", len(all))
		}
	})
}
