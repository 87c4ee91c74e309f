package capability

import (
	"errors"
	"fmt"
	"net/mail"
	"slices"
	"strings"
	"unicode"
)

// An email is the domains at which an address may be: in lower case, sorted and distinct.
type email []string

func newEmail(domains []string) (email, error) {
	if len(domains) == 0 {
		return nil, errors.New("email needs at least one domain")
	}
	for _, domain := range domains {
		isForeign := func(r rune) bool {
			return !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) && r != '-' && r != '.'
		}
		if strings.ContainsFunc(domain, isForeign) || slices.Contains(strings.Split(domain, "."), "") {
			return nil, fmt.Errorf(`%.80q is not a domain; list each in full, as in example.com, with no "@" or "*"`,
				domain)
		}
	}
	return email(newValueSet(mapped(domains, lowerDomain))), nil
}

// lowerDomain makes no ASCII of what is not: the Kelvin sign is no "k" to a mail server.
func lowerDomain(domain string) string {
	return strings.Map(func(r rune) rune {
		if lower := unicode.ToLower(r); r <= unicode.MaxASCII || lower > unicode.MaxASCII {
			return lower
		}
		return r
	}, domain)
}

// maxAddress is the longest line of a message's header, in RFC 5322.
const maxAddress = 998

// allows also refuses what net/mail reads as one address and a mailer might not: a second
// "@" in a name, comment or quotes; a line end; and a route or an encoded word before the "@".
func (r email) allows(v value) bool {
	if len(v.text) > maxAddress || strings.Count(v.text, "@") != 1 || strings.ContainsFunc(v.text, unicode.IsControl) {
		return false
	}
	address, err := mail.ParseAddress(v.text)
	if err != nil || strings.Contains(address.Name, "@") || strings.ContainsFunc(address.Name, unicode.IsControl) {
		return false
	}
	local, domain, _ := strings.Cut(address.Address, "@")
	return !strings.ContainsAny(local, "%!") && !strings.Contains(local, "=?") && valueSet(r).has(lowerDomain(domain))
}

func (r email) subsumes(child rule) bool {
	if c, ok := child.(email); ok {
		return valueSet(c).within(valueSet(r))
	}
	return narrows(r, child)
}
