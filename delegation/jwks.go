package delegation

import (
	"errors"
	"fmt"

	"github.com/writlet/writlet/internal/strictjson"
)

// ParseJWKS reads a JSON Web Key Set as the anchors of one issuer. Keys that cannot sign
// a token, such as RSA keys and those for encryption, are passed over. A set with none
// that can gives no anchors, and no error.
func ParseJWKS(issuer string, data []byte) ([]Anchor, error) {
	set, err := strictjson.Object(asUTF8(data))
	if err != nil {
		return nil, fmt.Errorf(`expected {"keys": [...]}: %w`, err)
	}
	keys, err := strictjson.Array(set["keys"])
	if err != nil {
		return nil, errors.New(`a key set needs an array called "keys"`)
	}
	var anchors []Anchor
	for i, jwk := range keys {
		m, _ := strictjson.Object(jwk)
		curve, _ := strictjson.String(m["crv"])
		use, _ := strictjson.String(m["use"])
		if curve != "Ed25519" && curve != "P-256" || use != "" && use != "sig" {
			continue
		}
		key, err := ParsePublicKey(jwk)
		if err == nil {
			err = Anchor{issuer, key}.check()
		}
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", i+1, err)
		}
		anchors = append(anchors, Anchor{issuer, key})
	}
	return anchors, nil
}
