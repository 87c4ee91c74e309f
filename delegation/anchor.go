package delegation

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/writlet/writlet/internal/strictjson"
)

// An Anchor is an issuer that a verifier trusts.
type Anchor struct {
	// Issuer is the URI that the roots signed by Key must name.
	Issuer string    `json:"iss"`
	Key    PublicKey `json:"jwk"`
}

// ParseAnchors reads a trust file: [{"iss": URI, "jwk": PUBLIC_JWK}, ...].
func ParseAnchors(data []byte) ([]Anchor, error) {
	elements, err := strictjson.Array(asUTF8(data))
	if err != nil {
		return nil, fmt.Errorf(`expected [{"iss": ..., "jwk": ...}]: %w`, err)
	}
	anchors := make([]Anchor, len(elements))
	for i, element := range elements {
		if anchors[i], err = parseAnchor(element); err != nil {
			return nil, fmt.Errorf("anchor %d: %w", i+1, err)
		}
	}
	return anchors, nil
}

func parseAnchor(data []byte) (a Anchor, err error) {
	m, err := strictjson.Object(data)
	if err != nil {
		return a, err
	}
	a.Issuer, _ = strictjson.String(m["iss"])
	if a.Key, err = ParsePublicKey(m["jwk"]); err != nil {
		return a, fmt.Errorf(`"jwk": %w`, err)
	}
	return a, a.check()
}

func (a Anchor) check() error {
	if a.Key.key == nil {
		return errors.New("it has no key")
	}
	if !isURI(a.Issuer) {
		return fmt.Errorf("its issuer must be a URI, not %.80q", a.Issuer)
	}
	return nil
}

func (a Anchor) same(o Anchor) bool { return a.Issuer == o.Issuer && a.Key.id == o.Key.id }

func isURI(s string) bool {
	u, err := url.Parse(s)
	return err == nil && u.Scheme != "" && !strings.Contains(s, " ")
}
