package writlet_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

const (
	alwaysAsks = "tools: {refund: {args: any, ask: true}}"
	pending    = capability.CodePending
)

func (s *shop) waiting() []writlet.Question {
	questions, err := s.Questions(s.t.Context())
	ok(s.t, err)
	return questions
}

func TestAnAnswerIsGoodOnceForItsSubjectAndArguments(t *testing.T) {
	c := shopConfig(t, alwaysAsks)
	s := openShop(t, c)
	const args = `{"amount":70,"order":"A"}`
	id := s.gets(pending, s.as("u1@acme"), args)
	if again := s.gets(pending, s.as("u1@acme"), args); again != id || len(s.waiting()) != 1 {
		t.Fatalf("asking again gave %q after %q", again, id)
	}
	ok(t, s.Close())

	s = openShop(t, c)
	if q := s.waiting()[0]; q.ID != id || q.Subject != "u1" || q.Claims["tenant"] != "acme" || q.Args != args {
		t.Errorf("listed %+v", q)
	}
	failsWith(t, s.Answer(t.Context(), id, true, ""), "name")
	ok(t, s.Answer(t.Context(), id, true, "the duty desk"))
	if err := s.Answer(t.Context(), id, false, "another"); !errors.Is(err, writlet.ErrNoQuestion) {
		t.Errorf("a second answer gave %v", err)
	}
	s.gets(pending, s.as("u2@acme"), args)
	s.gets(pending, s.as("u1@globex"), args)
	s.gets(pending, s.as("u1@acme"), `{"amount":71,"order":"A"}`)
	stranger := shopConfig(t, alwaysAsks) // another issuer, on the same store
	stranger.Store, _ = delegation.OpenFolderStore(filepath.Join(c.Home, "store"))
	other := openShop(t, stranger)
	other.gets(pending, other.as("u1@acme"), args)

	s.gets("", s.as("u1@acme"), `{ "order": "A", "amount": 70.0 }`)
	next := s.gets(pending, s.as("u1@acme"), args)
	ok(t, s.Answer(t.Context(), next, false, "the night desk"))
	s.gets(capability.CodeDeclined, s.as("u1@acme"), args)

	log := fmt.Sprint(s.records(provenance.Filter{}))
	if !strings.Contains(log, "given by the duty desk") || !strings.Contains(log, `declined by "the night desk"`) {
		t.Error("the log does not name who answered")
	}
	if replay := s.replay(); replay.Partial != 1 || replay.Gaps["the approver's key is not one of those trusted"] != 1 {
		t.Errorf("replayed %+v", replay)
	}
}

func TestQuestionsAndAnswersLapse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t, shopConfig(t, alwaysAsks))
		var ids []string
		for n := range 4 {
			ids = append(ids, s.gets(pending, s.as("u1@acme"), amount(fmt.Sprint(n))))
		}
		time.Sleep(23 * time.Hour)
		for i, allow := range []bool{true, true, false} {
			ok(t, s.Answer(t.Context(), ids[i], allow, "desk"))
		}
		time.Sleep(23 * time.Hour)
		if err := s.Answer(t.Context(), ids[3], true, "desk"); !errors.Is(err, writlet.ErrNoQuestion) || s.waiting() != nil {
			t.Errorf("a question that has lapsed gave %v", err)
		}
		s.gets("", s.as("u1@acme"), amount("0"))
		s.gets(capability.CodeDeclined, s.as("u1@acme"), amount("2"))
		time.Sleep(time.Hour)
		for n := range 4 {
			if s.gets(pending, s.as("u1@acme"), amount(fmt.Sprint(n))) == ids[n] {
				t.Errorf("question %d was not asked anew", n)
			}
		}
		s.replay()
	})
}

func TestOnlySoManyQuestionsWait(t *testing.T) {
	c := shopConfig(t, alwaysAsks)
	c.Store = new(delegation.MemoryStore)
	s := openShop(t, c)
	ctx := s.as("u1@acme")
	var id string
	for n := range 50 {
		id = s.gets(pending, ctx, amount(fmt.Sprint(n)))
	}
	s.gets(capability.CodeUnapproved, ctx, amount("50"))
	s.gets(pending, s.as("u2@acme"), amount("50"))
	ok(t, s.Answer(t.Context(), id, false, "desk"))
	s.gets(pending, ctx, amount("50"))
	// Nobody is asked to approve more than they can be shown.
	s.gets(capability.CodeUnapproved, s.as("u3@acme"), `{"memo":"`+strings.Repeat("a", 16<<10)+`"}`)
}

func TestAQuestionKeepsNoSecretInTheStore(t *testing.T) {
	s := openShop(t, shopConfig(t, alwaysAsks), tools.Sensitive("card"))
	const args = `{"card":"4000123","note":"visible","run":"curl -u me:hunter22"}`
	id := s.gets(pending, s.as("u1@acme"), args)
	stored, err := os.ReadFile(filepath.Join(s.config.Home, "store", "counters"))
	ok(t, err)
	for _, text := range []string{string(stored), fmt.Sprint(s.waiting())} {
		if !strings.Contains(text, "visible") || strings.Contains(text, "4000123") || strings.Contains(text, "hunter22") {
			t.Errorf("kept %q", text)
		}
	}
	ok(t, s.Answer(t.Context(), id, true, "desk"))
	s.gets(pending, s.as("u1@acme"), strings.Replace(args, "4000123", "4000124", 1))
	s.gets("", s.as("u1@acme"), args)
	s.replay()
}
