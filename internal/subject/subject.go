// Package subject works out what an approver signs. A guard does so to ask, and an
// audit to check a logged approval, so a change here leaves old logs unproven.
package subject

import (
	"crypto/sha256"
	"fmt"

	"github.com/writlet/writlet/provenance"
)

// A Call is all that an approval is for.
type Call struct {
	Token, Tool, Label string
	State              string // of what it acts on
	Effects            []provenance.Effect
	Args               []byte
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
