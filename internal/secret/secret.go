// Package secret swaps stand-ins for real values in what is sent, and masks
// real values in what comes back. It decides nothing and does no I/O of its own.
package secret

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

var standInKey = rand.Text()

// StandIn returns the text that an agent holds in place of the named secret. It
// is random, and the same throughout this process, so that one read by a command
// works in a Go request too. It carries no authority: the token does.
func StandIn(name string) string {
	mac := hmac.New(sha256.New, []byte(standInKey))
	mac.Write([]byte(name))
	return "writlet_" + hex.EncodeToString(mac.Sum(nil)[:16])
}

// Mentioned reports whether h holds the stand-in for name, bare or in Basic
// credentials.
func Mentioned(h http.Header, name string) bool {
	standIn := StandIn(name)
	for _, values := range h {
		for _, v := range values {
			if strings.Contains(v, standIn) || strings.Contains(decodeBasic(v), standIn) {
				return true
			}
		}
	}
	return false
}

// NoteOnURL returns what to tell a caller who has put the stand-in for name in u, or else "".
// Its user and password are left out, since clients send those in a header.
func NoteOnURL(u *url.URL, name string) string {
	if !strings.Contains(u.RequestURI(), StandIn(name)) {
		return ""
	}
	return fmt.Sprintf("the stand-in for %q was sent as it is, since it was in a URL; "+
		"a secret is put only in a header, or in Basic credentials", name)
}

// Insert puts value in place of each stand-in for name in h. It returns the
// Basic credentials that it encoded, which are as secret as the value.
func Insert(h http.Header, name, value string) (encoded []string) {
	standIn := StandIn(name)
	for _, values := range h {
		for i, v := range values {
			pair := decodeBasic(v)
			if !strings.Contains(pair, standIn) {
				values[i] = strings.ReplaceAll(v, standIn, value)
				continue
			}
			credentials := base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(pair, standIn, value)))
			values[i] = "Basic " + credentials
			encoded = append(encoded, credentials)
		}
	}
	return encoded
}

// decodeBasic returns "USER:PASSWORD", or "" if v is not Basic credentials.
func decodeBasic(v string) string {
	scheme, credentials, _ := strings.Cut(strings.TrimSpace(v), " ")
	if !strings.EqualFold(scheme, "Basic") {
		return ""
	}
	pair, err := base64.RawStdEncoding.DecodeString(strings.Trim(credentials, " ="))
	if err != nil {
		return ""
	}
	return string(pair)
}
