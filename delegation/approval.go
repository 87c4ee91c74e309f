package delegation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/writlet/writlet/internal/strictjson"
)

const (
	typeApproval = "writlet-approval+jwt"
	// approvalLifetime leaves time to bring an answer from another machine.
	approvalLifetime = 5 * time.Minute
	// AnswerLifetime is how long an approval from [ApproveAs] waits for its call to be made again.
	AnswerLifetime = 24 * time.Hour
)

// An Approval is a signed consent to one subject, such as the digest of a call.
// It is good once. Its text is a compact JWS.
type Approval string

type approvalClaims struct {
	JTI      string `json:"jti"`
	IssuedAt int64  `json:"iat"`
	Subject  string `json:"sub"`
	Name     string `json:"name,omitempty"`
}

// Approve signs an approval of subject, which is good for five minutes.
func Approve(key *Key, subject string) (Approval, error) { return ApproveAs(key, subject, "") }

// ApproveAs signs an approval of subject that a named person gave when no call was waiting
// for it. It is good for [AnswerLifetime].
func ApproveAs(key *Key, subject, name string) (Approval, error) {
	id, err := uuid.NewV7()
	if err != nil {
		return "", err
	}
	payload, err := strictjson.Marshal(approvalClaims{id.String(), time.Now().Unix(), subject, name})
	if err != nil {
		return "", err
	}
	text, err := key.sign(typeApproval, false, payload)
	return Approval(text), err
}

// Name returns who the approval says gave it, or "". It verifies nothing.
func (a Approval) Name() string {
	j, _ := splitJWS(string(a)) // what is malformed has no payload
	name, _ := strictjson.StringMember(j.payload, "name")
	return name
}

func (a Approval) lifetime() time.Duration {
	if a.Name() != "" {
		return AnswerLifetime
	}
	return approvalLifetime
}

// UseApproval checks that approver signed a for this subject, and uses it up for
// every verifier that shares the store.
func (v *Verifier) UseApproval(ctx context.Context, a Approval, approver PublicKey, subject string) error {
	if v.isZero() {
		return denied("", errors.New("there is no verifier"))
	}
	jti, err := a.check(approver, subject, v.now())
	if err != nil {
		return denied("", fmt.Errorf("%w: %w", errUnapproved, err))
	}
	used, err := v.useOnce(ctx, "approval:", approver.id+jti, 2*a.lifetime())
	switch {
	case err != nil:
		return err
	case used:
		return denied("", fmt.Errorf("%w: it has been used before", errUnapproved))
	}
	return nil
}

func (a Approval) check(approver PublicKey, subject string, now time.Time) (jti string, err error) {
	j, err := splitJWS(string(a))
	if err != nil {
		return "", err
	}
	h, err := j.readHeader(typeApproval)
	if err != nil {
		return "", err
	}
	if h.alg != approver.alg || !j.signedBy(approver) {
		return "", errors.New("it is not signed by the approver")
	}
	claims, err := strictjson.Object(j.payload)
	if err != nil {
		return "", err
	}
	jti, _ = strictjson.String(claims["jti"])
	if approved, _ := strictjson.String(claims["sub"]); approved != subject || jti == "" {
		return "", errors.New("it is for another call, or for things as they were before")
	}
	signedAt, _ := strictjson.Integer(claims["iat"])
	if age := now.Sub(time.Unix(signedAt, 0)); age > a.lifetime() || age < -clockSkew {
		return "", fmt.Errorf("it was not given within the last %v", a.lifetime())
	}
	return jti, nil
}
