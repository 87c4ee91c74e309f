package httptool

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/writlet/writlet/internal/strictjson"
)

const (
	// scheme begins the Authorization header: "Writlet LINK~LINK~PROOF".
	scheme = "Writlet"
	// linkHeader holds a link that follows those, held by the service's key.
	linkHeader = "Writlet-Link"
	// storeHeader says that the service must share the caller's store: see [checkLabels].
	storeHeader = "Writlet-Store"
	// separator is the one in a token's text.
	separator = "~"
	// argsClaim is where a proof repeats its arguments.
	argsClaim = "hta"
	// maxHeader is more than the largest chain, and a proof without its arguments.
	maxHeader = 300 << 10
)

var b64 = base64.RawURLEncoding.Strict()

// A presentation is what [delegation.Prove] returns.
type presentation struct {
	Chain []string `json:"aat_chain"`
	Proof string   `json:"aat_pop"`
}

// header returns the Authorization header for a presentation. It leaves out the
// arguments, which the request has anyway and no header has room for.
func header(presented []byte) (string, error) {
	var p presentation
	if !strictjson.Decode(presented, &p) {
		return "", errors.New("the presentation is of an unknown form")
	}
	proof, err := withArgs(p.Proof, nil)
	if err != nil {
		return "", err
	}
	return scheme + " " + strings.Join(append(p.Chain, proof), separator), nil
}

var errNoHeader = errors.New("the request needs an Authorization header of the scheme " + scheme)

// parseHeader returns a presentation whose proof lacks its arguments. It verifies nothing.
func parseHeader(values []string) (presentation, error) {
	if len(values) == 0 {
		return presentation{}, errNoHeader
	}
	name, text, _ := strings.Cut(values[0], " ")
	switch {
	case len(values) > 1:
		return presentation{}, errors.New("the Authorization header is repeated")
	case !strings.EqualFold(name, scheme):
		return presentation{}, errNoHeader
	case len(text) > maxHeader:
		return presentation{}, fmt.Errorf("the Authorization header is over the limit of %d KiB", maxHeader>>10)
	case !strings.Contains(text, separator):
		return presentation{}, errors.New("the Authorization header needs a token and a proof")
	}
	parts := strings.Split(text, separator)
	return presentation{Chain: parts[:len(parts)-1], Proof: parts[len(parts)-1]}, nil
}

// restore returns the presentation as it was signed, if it was signed for args.
func (p presentation) restore(args strictjson.Value) (_ []byte, err error) {
	if p.Proof, err = withArgs(p.Proof, args); err != nil {
		return nil, err
	}
	return strictjson.Marshal(p)
}

// withArgs puts arguments into a proof or, if they are nil, takes them out. A proof's
// payload is canonical, so putting them back gives the very bytes that were signed.
func withArgs(proof string, args strictjson.Value) (string, error) {
	errMalformed := errors.New("the proof is malformed")
	parts := strings.SplitN(proof, ".", 4)
	if len(parts) != 3 {
		return "", errMalformed
	}
	payload, err := b64.DecodeString(parts[1])
	if err != nil {
		return "", errMalformed
	}
	claims, err := strictjson.Object(payload)
	if err != nil {
		return "", errMalformed
	}
	delete(claims, argsClaim)
	if args != nil {
		claims[argsClaim] = args
	}
	if payload, err = strictjson.Marshal(claims); err != nil {
		return "", errMalformed
	}
	return parts[0] + "." + b64.EncodeToString(payload) + "." + parts[2], nil
}
