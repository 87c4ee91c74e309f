package httptool

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
)

const (
	// denialHeader has a denial's code. It tells a denial from a handler's own answer.
	denialHeader = "Writlet-Denial"
	// maxDenial is far more than a guard says.
	maxDenial = 64 << 10
)

// A denialBody is a [capability.Denial] on the wire.
type denialBody struct {
	Code   capability.Code `json:"code"`
	Name   string          `json:"name,omitempty"`
	Target string          `json:"target,omitempty"`
	Arg    string          `json:"arg,omitempty"`
	Rule   string          `json:"rule"`
	Link   string          `json:"link,omitempty"`

	Question string `json:"question,omitempty"`
}

// codes gives the status and the cause that go with a code. Any other is a 403.
var codes = map[capability.Code]struct {
	status int
	cause  error
}{
	capability.CodeNoToken:      {http.StatusUnauthorized, nil},
	capability.CodeInvalidToken: {http.StatusUnauthorized, nil},
	capability.CodeExpired:      {http.StatusUnauthorized, delegation.ErrExpired},
	capability.CodeRevoked:      {http.StatusUnauthorized, delegation.ErrRevoked},
	capability.CodeEnded:        {http.StatusUnauthorized, delegation.ErrEnded},
	capability.CodeDeclined:     {http.StatusForbidden, tools.ErrDeclined},
	capability.CodePending:      {http.StatusConflict, nil},
	capability.CodeExhausted:    {http.StatusTooManyRequests, delegation.ErrExhausted},
	capability.CodeUnavailable:  {http.StatusServiceUnavailable, nil},
}

// writeDenial answers with d. A status of 0 means that of its code.
func writeDenial(w http.ResponseWriter, status int, d *capability.Denial) {
	body := denialBody{Code: d.Code, Name: d.Name, Target: d.Target, Arg: d.Arg, Rule: d.Rule, Link: d.Link}
	body.Question = d.Question
	if d.Code == capability.CodeUnavailable { // the cause may name the service's files and hosts
		body.Rule = "the service cannot check or log calls now"
	}
	status = cmp.Or(status, codes[d.Code].status, http.StatusForbidden)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", scheme)
	}
	w.Header().Set(denialHeader, string(d.Code))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

// Denied returns a [*capability.Denial] if the service refused the request without
// running its handler, and reads the body to do so. For any other response, such as
// the handler's own 403, it returns nil and reads nothing.
//
// The denial is the service's word, and has no Missing grant.
func Denied(resp *http.Response) error {
	code := capability.Code(resp.Header.Get(denialHeader))
	if code == "" {
		return nil
	}
	var body denialBody
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxDenial)).Decode(&body) // an answer to HEAD has none
	return &capability.Denial{
		Code: code, Name: body.Name, Target: body.Target, Arg: body.Arg, Link: body.Link, Question: body.Question,
		Rule: cmp.Or(body.Rule, "the service answered "+resp.Status), Err: codes[code].cause,
	}
}
