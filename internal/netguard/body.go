package netguard

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"sync"
)

// A sentBody hands on no byte that has not been charged.
type sentBody struct {
	from    io.Reader
	close   func() error
	flow    *flow
	charged int64 // bytes that were charged beforehand, and are not yet read
}

func newSentBody(f *flow, body io.ReadCloser, charged int64) *sentBody {
	b := &sentBody{body, sync.OnceValue(body.Close), f, charged}
	// Even when cancelled, net/http waits for a read that has stalled.
	context.AfterFunc(f.ctx, func() { _ = b.close() })
	return b
}

func (b *sentBody) Close() error { return b.close() }

func (b *sentBody) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	covered := min(int64(n), b.charged)
	b.charged -= covered
	if err := b.flow.chargeOrStop(n - int(covered)); err != nil {
		return 0, err
	}
	return n, err
}

// A receivedBody ends its flow when it is read out or closed.
type receivedBody struct {
	*exchange
	from          io.Reader
	hidden, shown *http.Response
	err           error
}

func (b *receivedBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err = b.flow.read(b.from, p)
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure, not the end
		b.shown.Trailer = b.secrets.header(b.hidden.Trailer)
		b.err = cmp.Or(b.flow.end(nil), io.EOF)
	} else if err != nil {
		b.err = b.flow.fail(b.secrets.hide(err))
	}
	return n, b.err
}

func (b *receivedBody) Close() error { return b.flow.end(nil) }

// An upgraded is the connection that follows a response of status 101.
type upgraded struct {
	*exchange
	r io.Reader
	w io.Writer
}

func (u *upgraded) Read(p []byte) (int, error) {
	n, err := u.flow.read(u.r, p)
	if err != nil && err != io.EOF && u.secrets != nil { //nolint:errorlint // a wrapped EOF is a failure, not the end
		err = u.flow.fail(u.secrets.hide(err))
	}
	return n, err
}

func (u *upgraded) Write(p []byte) (int, error) { return u.flow.write(u.w, p) }
func (u *upgraded) CloseWrite() error           { return CloseWrite(u.w) }
func (u *upgraded) Close() error                { return u.flow.end(nil) }
