package netguard

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/writlet/writlet/internal/redact"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// mostHeld bounds the memory of a request that waits for a person.
const mostHeld = 1 << 20

// A payload is a request's body. It is read ahead only if the request needs approval.
type payload struct {
	body   io.ReadCloser // nil if there is none
	again  func() (io.ReadCloser, error)
	length int64
	held   []byte // all of it, once it has been read ahead
}

func payloadOf(req *http.Request) *payload {
	if req.Body == nil || req.Body == http.NoBody {
		return new(payload)
	}
	return &payload{body: req.Body, again: req.GetBody, length: req.ContentLength}
}

func (p *payload) close() {
	if p.body != nil {
		_ = p.body.Close()
	}
}

// describe has an approval of the action show the request's headers and body, and hold only for that body.
// It cannot hold the headers too: stand-ins, dates and trace ids differ each time that a request is made.
func (x *exchange) describe(ctx context.Context, action *tools.Action) {
	if x.payload.body != nil {
		action.State = sync.OnceValues(func() (string, error) { return x.payload.hold(ctx) })
		action.StateIsSecret = true
	}
	action.Details = func(isStored bool) (lines []string) {
		if !isStored {
			for _, name := range slices.Sorted(maps.Keys(x.header)) {
				for _, value := range x.header[name] {
					lines = append(lines, shown("header", name+": "+value))
				}
			}
		}
		switch p := x.payload; {
		case p.body == nil:
			return lines
		case p.held == nil:
			return append(lines, "body: IT IS STREAMED OR TOO LONG TO SHOW, AND MAY BE ANYTHING")
		case isStored:
			return append(lines, fmt.Sprintf("body: %d bytes, withheld", len(p.held)))
		default:
			return append(lines, shown("body", string(p.held)))
		}
	}
}

// shown leaves out credentials, since the one who is asked may be the client of a tool that added them.
// It says how much is left out, since anything can be passed off as one.
func shown(part, text string) string {
	public := redact.Text(text)
	if public != text {
		return fmt.Sprintf("%s of %d bytes: %s", part, len(text), public)
	}
	return part + ": " + text
}

// hold reads the body ahead, and returns its digest. One of unknown length may be waiting for the response.
func (p *payload) hold(ctx context.Context) (string, error) {
	if p.length <= 0 || p.length > mostHeld {
		return fmt.Sprint("unread, of length ", max(p.length, 0)), nil
	}
	body := p.body
	closeOnce := sync.OnceFunc(func() { _ = body.Close() })
	defer closeOnce()
	ctx, unwatch := tools.GrantFrom(ctx).Watch(ctx)
	defer unwatch()
	defer context.AfterFunc(ctx, closeOnce)() // which ends a read that has stalled
	held, err := io.ReadAll(io.LimitReader(body, p.length+1))
	p.again = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(held)), nil }
	p.body, _ = p.again()
	if err != nil {
		return "", safeToLog(err)
	}
	if int64(len(held)) != p.length {
		return "", errors.New("its body does not have the length that it states")
	}
	p.held = held
	return provenance.Digest(held), nil
}
