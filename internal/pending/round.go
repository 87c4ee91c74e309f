package pending

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/shelf"
)

// A round is one asking of a call. Its parts are on the shelf as "question1:DIGEST:NUMBER:PART",
// and each can be put there only once.
type round struct {
	digest   string
	number   int
	question *Question
	answer   *Answer
	isUsed   bool
}

const (
	prefix = "question1:" // with the format's version
	// digestKept is in hex digits. The whole is in the question, and in what is signed.
	digestKept = 32

	partQuestion = "q"
	partAnswer   = "a"
	partUsed     = "u"
)

func (r *round) waits(now time.Time) bool {
	return r.question != nil && r.answer == nil && now.Before(r.question.Expires)
}

func (r *round) key(part string) string {
	return fmt.Sprintf("%s%.*s:%d:%s", prefix, digestKept, r.digest, r.number, part)
}

func (r *round) mark(part string) delegation.Charge { return shelf.Put(r.key(part), "", kept)[0] }

func (r *round) write(part string, content any) ([]delegation.Charge, error) {
	text, err := json.Marshal(content)
	if len(text) > maxSize {
		return nil, ErrTooLarge
	}
	return shelf.Put(r.key(part), string(text), kept), err
}

// read returns the rounds of one digest, or of all if that is "".
func read(ctx context.Context, store delegation.Lister, digest string) ([]*round, error) {
	texts, err := shelf.List(ctx, store, fmt.Sprintf("%s%.*s", prefix, digestKept, digest))
	if err != nil {
		return nil, err
	}
	rounds := map[string]*round{}
	for key, text := range texts {
		fields := strings.Split(key, ":")
		if len(fields) != 4 {
			continue
		}
		name := fields[1] + ":" + fields[2]
		if rounds[name] == nil {
			number, _ := strconv.Atoi(fields[2])
			rounds[name] = &round{digest: fields[1], number: number}
		}
		// A text that is not whole is one that the store is dropping, long after it lapsed.
		switch r := rounds[name]; fields[3] {
		case partQuestion:
			_ = json.Unmarshal([]byte(text), &r.question)
		case partAnswer:
			r.answer = new(Answer)
			_ = json.Unmarshal([]byte(text), r.answer)
		case partUsed:
			r.isUsed = true
		}
	}
	return slices.Collect(maps.Values(rounds)), nil
}
