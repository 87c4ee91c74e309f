package capability

import (
	"net/mail"
	"strings"
	"testing"
)

// FuzzEmail checks that what is allowed is one address at the domain, also to a mailer that takes it for a list.
func FuzzEmail(f *testing.F) {
	for _, text := range []string{
		"a@Example.com", `"A, B" <a@example.com>`, "a@example.com, b", "g: a@example.com;", "a%b@example.com (c)",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !(email{"example.com"}).allows(value{text: text}) {
			return
		}
		list, err := mail.ParseAddressList(text)
		if err != nil || len(list) != 1 || !strings.HasSuffix(strings.ToLower(list[0].Address), "@example.com") ||
			strings.ContainsAny(text, "\r\n\x00") {
			t.Errorf("it is %q, %v", list, err)
		}
	})
}
