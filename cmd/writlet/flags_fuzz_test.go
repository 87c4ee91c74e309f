package main

import (
	"strings"
	"testing"
	"time"
)

// FuzzFlags checks that a claim is kept exactly and never replaced, and that an age is never in the future.
func FuzzFlags(f *testing.F) {
	f.Add("tenant=a=b,c", "tenant=d")
	f.Add("65535d", "2026-01-31 14:00")
	f.Add("-1h", "90m")
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, first, second string) {
		var claims map[string]string
		given := map[string]bool{}
		for _, text := range []string{first, second} {
			if (claimsValue{&claims}).Set(text) == nil {
				given[text] = true
			}
			isAge := strings.HasSuffix(text, "d") || strings.HasSuffix(text, "h") || strings.HasSuffix(text, "m")
			if when, err := parseWhen(text, now); err == nil && isAge && when.After(now) {
				t.Errorf("%q ago is %v", text, when)
			}
		}
		for name, value := range claims {
			if strings.Contains(name, "=") || !given[name+"="+value] || len(claims) != len(given) {
				t.Errorf("the claims are %q", claims)
			}
		}
	})
}
