// Package pending keeps questions in a store, until a person answers them.
//
//   - A question is for one digest of a call, and asking again while it waits adds none.
//   - It takes one answer, and a yes is handed out once.
//   - Questions and answers lapse after a day, and only so many can wait.
//
// It does not protect against someone who can write to the store.
package pending

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/limit"
)

const (
	lifetime = delegation.AnswerLifetime
	// kept leaves time for the last answer, and then for its call.
	kept = 2*lifetime + time.Hour

	// An agent must not bury the questions of others, nor fill the store.
	mostForOne = 50
	mostInAll  = 5000
	maxSize    = 16 << 10
)

// The failures.
var (
	ErrTooLarge = fmt.Errorf("the question is larger than the %d KiB that can be kept for later", maxSize>>10)
	ErrTooMany  = errors.New("too many questions are already waiting for an answer")
	ErrUnknown  = errors.New("no question with that id is waiting; it may have been answered, or have lapsed")
	ErrSpared   = errors.New("a yes is waiting, and was not used")
)

type sparingKey struct{}

// Sparing returns a context under which [Ask] gives [ErrSpared] in place of a yes. It is for
// work that needs several, so that none is used up until all have been given.
func Sparing(ctx context.Context) context.Context { return context.WithValue(ctx, sparingKey{}, true) }

// A Question is a call that waits for an answer.
type Question struct {
	ID      string            `json:"id"`
	Asked   time.Time         `json:"asked"`
	Expires time.Time         `json:"expires"`
	Issuer  string            `json:"issuer"`
	Subject string            `json:"subject,omitempty"`
	Claims  map[string]string `json:"claims,omitempty"`
	Tool    string            `json:"tool"`
	// Args is a JSON object, less what is sensitive.
	Args string `json:"args,omitempty"`
	// Text describes all of the call in a few lines, with nothing that a terminal would act on.
	Text string `json:"text"`
	// Digest is what an approval signs.
	Digest string `json:"digest"`
}

// An Answer is a person's. It is a no if it has no Approval.
type Answer struct {
	By       string               `json:"by"`
	At       time.Time            `json:"at"`
	Key      delegation.PublicKey `json:"key"`
	Approval delegation.Approval  `json:"approval,omitempty"`
}

// Ask returns the answer to q, which is used up if it is a yes. If there is none yet, it
// returns the id under which q waits. It fills in the id and the times.
func Ask(ctx context.Context, store delegation.Lister, q Question) (id string, answer *Answer, err error) {
	const tries = 4 // a try fails only if another caller has moved the question on
	for range tries {
		rounds, err := read(ctx, store, q.Digest)
		if err != nil {
			return "", nil, err
		}
		last := slices.MaxFunc(append(rounds, &round{}), func(a, b *round) int { return cmp.Compare(a.number, b.number) })
		now := time.Now()
		isAnswered := last.question != nil && last.answer != nil && now.Before(last.answer.At.Add(lifetime))
		var over string
		switch {
		case last.waits(now):
			return last.question.ID, nil, nil
		case isAnswered && last.answer.Approval == "":
			return last.question.ID, last.answer, nil
		case isAnswered && !last.isUsed && ctx.Value(sparingKey{}) != nil:
			return last.question.ID, nil, ErrSpared
		case isAnswered && !last.isUsed:
			id, answer = last.question.ID, last.answer
			over, err = store.Add(ctx, []delegation.Charge{last.mark(partUsed)})
		default:
			q.ID = strings.ToLower(rand.Text()[:12])
			id, answer = q.ID, nil
			over, err = open(ctx, store, q, last.number+1, now)
		}
		if err != nil || over == "" {
			return id, answer, err
		}
	}
	return "", nil, errors.New("the same question is being asked and answered elsewhere; try again")
}

func open(ctx context.Context, store delegation.Store, q Question, number int, now time.Time) (string, error) {
	q.Asked, q.Expires = now.UTC(), now.Add(lifetime).UTC()
	charges, err := (&round{digest: q.Digest, number: number}).write(partQuestion, q)
	if err != nil {
		return "", err
	}
	over, err := store.Add(ctx, append(charges, q.places(1)...))
	if strings.HasPrefix(over, placesPrefix) {
		return "", ErrTooMany
	}
	return over, err
}

const placesPrefix = "waiting:"

// places counts a question as waiting, or no longer. One that is never answered drops
// out of the count as its windows pass.
func (q Question) places(amount int64) (charges []delegation.Charge) {
	owners := map[int64]string{mostInAll: q.Issuer, mostForOne: fmt.Sprintf("%q %q %q", q.Issuer, q.Subject, q.Claims)}
	for most, owner := range owners {
		name := fmt.Sprintf("%s%.16x", placesPrefix, sha256.Sum256([]byte(owner)))
		for _, w := range limit.Windows(name, lifetime, q.Asked) {
			keep := max(0, time.Until(w.Ends)) + time.Minute
			charges = append(charges, delegation.Charge{Counter: w.Counter, Amount: amount, Limit: most, Keep: keep})
		}
	}
	return charges
}

// List returns the questions that wait, oldest first.
func List(ctx context.Context, store delegation.Lister) ([]Question, error) {
	rounds, err := read(ctx, store, "")
	var questions []Question
	for _, r := range rounds {
		if r.waits(time.Now()) {
			questions = append(questions, *r.question)
		}
	}
	slices.SortFunc(questions, func(a, b Question) int { return cmp.Or(a.Asked.Compare(b.Asked), cmp.Compare(a.ID, b.ID)) })
	return questions, err
}

// Reply answers the question with that id, in a person's name. A yes is signed with key.
func Reply(
	ctx context.Context, store delegation.Lister, id string, yes bool, by string, key *delegation.Key,
) (Question, error) {
	rounds, err := read(ctx, store, "")
	if err != nil {
		return Question{}, err
	}
	now := time.Now()
	i := slices.IndexFunc(rounds, func(r *round) bool { return r.waits(now) && strings.EqualFold(r.question.ID, id) })
	if i < 0 {
		return Question{}, ErrUnknown
	}
	q := *rounds[i].question
	answer := Answer{By: by, At: now.UTC().Truncate(time.Second), Key: key.Public()} // as the approval has it
	if yes {
		if answer.Approval, err = delegation.ApproveAs(key, q.Digest, by); err != nil {
			return Question{}, err
		}
	}
	charges, err := rounds[i].write(partAnswer, answer)
	if err != nil {
		return Question{}, err
	}
	over, err := store.Add(ctx, append(charges, q.places(-1)...))
	if over != "" {
		return Question{}, ErrUnknown
	}
	return q, err
}
