package writlet

import (
	"context"
	"errors"
	"fmt"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/pending"
	"github.com/writlet/writlet/provenance"
)

// A Question is a call that waits for an answer: its ID, when it was Asked and Expires, the
// token's Issuer, Subject and Claims, the Tool and its Args, and a Text that is safe to show.
// The agent chose the Tool and Args: escape them. Sensitive arguments are left out.
type Question = pending.Question

// ErrNoQuestion means that no question waits under an id: it has been answered, or has lapsed.
var ErrNoQuestion = pending.ErrUnknown

// Questions returns those that wait in the store, oldest first, whichever process asked them.
// They are those of every subject: show a tenant only its own.
func (h *Host) Questions(ctx context.Context) ([]Question, error) {
	store, err := h.lister()
	if err != nil {
		return nil, err
	}
	return pending.List(ctx, store)
}

// Answer allows or declines a question, in the name of the person who decided. For a day, the
// same call for the same subject and claims then passes once, or is refused, under any token
// and in any process. It is a person's act, and must not be offered to an agent.
func (h *Host) Answer(ctx context.Context, id string, allow bool, by string) error {
	store, err := h.lister()
	if err != nil {
		return err
	}
	if by == "" || (capability.Identity{Subject: by}).Err() != nil {
		return errors.New("an answer needs the name of who gave it, in up to 256 bytes of plain text")
	}
	key, err := h.approverKey()
	if err != nil {
		return err
	}
	q, err := pending.Reply(ctx, store, id, allow, by, key)
	if err != nil {
		return err
	}
	verb := map[bool]string{true: "allowed", false: "declined"}[allow]
	note := provenance.Record{Kind: provenance.KindNote, Tool: "question.answered", Subject: q.Subject, Claims: q.Claims}
	note.Reason = fmt.Sprintf("question %s, on %.80q, was %s by %q", q.ID, q.Tool, verb, by)
	if _, err := h.log.Append(note); err != nil {
		return fmt.Errorf("it is answered, but that cannot be logged: %w", err)
	}
	return nil
}

func (h *Host) lister() (delegation.Lister, error) {
	store, ok := h.store.(delegation.Lister)
	if !ok {
		return nil, errors.New("the store keeps no questions, since it is not a delegation.Lister")
	}
	return store, nil
}

// Approver returns the key that signs this host's approvals, for replaying its log.
func (h *Host) Approver() (delegation.PublicKey, error) {
	key, err := h.approverKey()
	return key.Public(), err
}

// approverKey is the signer if there is one, so that a replica has no key of its own to lose.
func (h *Host) approverKey() (*delegation.Key, error) {
	if h.config.Signer != nil {
		return h.trust.signer(), nil
	}
	return h.home.Approver()
}
