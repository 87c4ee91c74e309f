package upstream

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// A statusError is an HTTP response that is not a success.
type statusError struct {
	response *http.Response // its body has been read
	// challenge is the error of its WWW-Authenticate, such as "invalid_token".
	challenge string
	detail    string
}

func newStatusError(resp *http.Response) *statusError {
	e := &statusError{response: resp}
	challenges, _ := oauthex.ParseWWWAuthenticate(resp.Header.Values("WWW-Authenticate")) // it only explains
	for _, c := range challenges {
		if c.Scheme == "bearer" {
			e.challenge = c.Params["error"]
			e.detail = cmp.Or(c.Params["error_description"], e.challenge)
		}
	}
	return e
}

func (e *statusError) Error() string {
	code := e.response.StatusCode
	text := fmt.Sprintf("the server answered %d %s", code, http.StatusText(code))
	if e.detail != "" {
		text += fmt.Sprintf(" (%.200q)", e.detail)
	}
	return text
}

func (e *statusError) wantsCredentials() bool {
	code := e.response.StatusCode
	return code == http.StatusUnauthorized || code == http.StatusForbidden && e.challenge == "insufficient_scope"
}

// mayPass reports whether the same request might succeed later.
func (e *statusError) mayPass() bool {
	switch code := e.response.StatusCode; code {
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	default:
		return code >= http.StatusInternalServerError && code != http.StatusNotImplemented
	}
}
