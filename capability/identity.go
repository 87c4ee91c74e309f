package capability

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Subject is the name by which a rule refers to an [Identity]'s subject. No claim can have it.
const Subject = "subject"

// An Identity says for whom a token acts. Its issuer sets it, and every link below
// has the same. The zero Identity is that of a token for no one in particular.
type Identity struct {
	// Subject is the person or account, such as "user-17".
	Subject string
	// Claims are what the issuer says of the subject, such as its "tenant". A name
	// is of ASCII letters, digits and "_-.:/".
	Claims map[string]string
	// Conversation, if it is set, keeps labels and vouched values under that name, for all of the
	// issuer's tokens that have it. Otherwise they belong to the root, and end with it.
	Conversation string
}

// An identity is in every presentation and record, so it is kept small.
const (
	maxClaims     = 32
	maxClaimName  = 64
	maxClaimValue = 256
)

// IsZero reports whether it says nothing.
func (id Identity) IsZero() bool {
	return id.Subject == "" && len(id.Claims) == 0 && id.Conversation == ""
}

// Claim returns the value of a claim, or the subject for the name [Subject]. It
// returns "" if there is none.
func (id Identity) Claim(name string) string {
	if name == Subject {
		return id.Subject
	}
	return id.Claims[name]
}

// Err reports a subject or claim that a token cannot hold.
func (id Identity) Err() error {
	if len(id.Claims) > maxClaims {
		return fmt.Errorf("a token has at most %d claims", maxClaims)
	}
	if id.Subject != "" {
		if err := checkClaimValue("the subject", id.Subject); err != nil {
			return err
		}
	}
	if id.Conversation != "" {
		if err := checkClaimValue("the conversation's name", id.Conversation); err != nil {
			return err
		}
	}
	for _, name := range sortedKeys(id.Claims) {
		if name == Subject {
			return fmt.Errorf("no claim can be named %q; give it as the subject", Subject)
		}
		if err := checkClaimName(name); err != nil {
			return err
		}
		if err := checkClaimValue(fmt.Sprintf("claim %q", name), id.Claims[name]); err != nil {
			return err
		}
	}
	return nil
}

func checkClaimName(name string) error {
	isForeign := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.:/", r)
	}
	if name == "" || len(name) > maxClaimName || strings.ContainsFunc(name, isForeign) {
		return fmt.Errorf(`%.80q cannot name a claim: use 1 to %d ASCII letters, digits and "_-.:/"`,
			name, maxClaimName)
	}
	return nil
}

// An empty value is refused because it is most often a lookup that failed, and all
// the tokens with that mistake would pass for one tenant.
func checkClaimValue(what, value string) error {
	switch {
	case value == "":
		return fmt.Errorf("%s is empty", what)
	case len(value) > maxClaimValue:
		return fmt.Errorf("%s is longer than the limit of %d bytes", what, maxClaimValue)
	case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
		return fmt.Errorf("%s must be UTF-8 text with no control character", what)
	}
	return nil
}
