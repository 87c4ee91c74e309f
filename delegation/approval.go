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
)

// An Approval is a signed consent to one subject, such as the digest of a call.
// It is good once, for five minutes. Its text is a compact JWS.
type Approval string

type approvalClaims struct {
	JTI      string `json:"jti"`
	IssuedAt int64  `json:"iat"`
	Subject  string `json:"sub"`
}

// Approve signs an approval of subject.
func Approve(key *Key, subject string) (Approval, error) {
	id, err := uuid.NewV7()
	if err != nil {
		return "", err
	}
	payload, err := strictjson.Marshal(approvalClaims{id.String(), time.Now().Unix(), subject})
	if err != nil {
		return "", err
	}
	text, err := key.sign(typeApproval, false, payload)
	return Approval(text), err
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
	used, err := v.useOnce(ctx, "approval:", approver.id+jti, 2*approvalLifetime)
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
	if age := now.Sub(time.Unix(signedAt, 0)); age > approvalLifetime || age < -clockSkew {
		return "", errors.New("it was not given within the last five minutes")
	}
	return jti, nil
}
