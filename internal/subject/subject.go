// Package subject works out what an approver signs. A guard does so to ask, and an
// audit to check a logged approval, so a change here leaves old logs unproven.
package subject

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/provenance"
)

// A Call is all that an approval is for.
type Call struct {
	Token, Tool, Label string
	State              string // of what it acts on
	Effects            []provenance.Effect
	Args               []byte
}

// Standing returns the call as it is under any of an issuer's tokens for one identity, and
// however its arguments are spelt. grounds names the labels and totals that call for the
// approval. With any, the conversation counts too, since another has read other things.
func (c Call) Standing(issuer string, id capability.Identity, grounds string) Call {
	c.Token = fmt.Sprintf("%q %q %q", issuer, id.Subject, id.Claims)
	if grounds != "" {
		c.Token += fmt.Sprintf(" %q %q", grounds, id.Conversation)
	}
	if canonical, err := strictjson.Canonical(c.Args); err == nil { // a long integer has no such form
		c.Args = canonical
	}
	return c
}

// SlowDigest is Digest for a call that holds a secret, where those who could confirm a guess
// may see it. Replicas share no key to hide it with, so each guess is made costly.
func (c Call) SlowDigest() (string, error) {
	const rounds = 200_000 // some tens of milliseconds
	key, err := pbkdf2.Key(sha256.New, c.Digest(), []byte(c.Token), rounds, sha256.Size)
	return hex.EncodeToString(key), err
}

// Digest returns the subject. Quoting keeps one field from running into the next.
func (c Call) Digest() string {
	h := sha256.New()
	fmt.Fprintf(h, "%q %q %q %q %d\n", c.Token, c.Tool, c.Label, c.State, len(c.Effects))
	for _, e := range c.Effects {
		fmt.Fprintf(h, "%q %q %t %q %q %d %q %q %q\n",
			e.Name, e.Target, e.Dir, e.Method, e.Host, e.Size, e.Digest, e.Before, e.After)
	}
	h.Write(c.Args)
	return fmt.Sprintf("%x", h.Sum(nil))
}
