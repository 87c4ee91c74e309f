package writlet_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/writlet/writlet/delegation"
)

// An abreast store keeps the first label that is set waiting for the second.
type abreast struct {
	delegation.MemoryStore
	labels atomic.Int64
	both   chan struct{}
}

func (s *abreast) Add(ctx context.Context, charges []delegation.Charge) (string, error) {
	if len(charges) > 0 && strings.HasPrefix(charges[0].Counter, "label1:") {
		if s.labels.Add(1) == 2 {
			close(s.both)
		}
		<-s.both
	}
	return s.MemoryStore.Add(ctx, charges)
}

func TestTwoRequestsThatBarEachOtherDoNotBothGoAhead(t *testing.T) {
	wiki, _ := receiving(t)
	web, bodies := receiving(t)
	c := shopConfig(t, fmt.Sprintf(`{net: {allow: [%q, %q]}, flow: {
  private: {from: {net: %[1]q}, then: {net: {allow: %[1]q}}, else: deny},
  untrusted: {from: {net: %[2]q}, then: {net: {allow: %[2]q}}, else: deny}}}`, wiki, web))
	c.Store = &abreast{both: make(chan struct{})}
	s := openShop(t, c)
	ctx := s.as("u1@acme")
	send := func(method, url string, body io.Reader, to io.Writer) error {
		req, err := http.NewRequestWithContext(ctx, method, url, body)
		if err != nil {
			return err
		}
		resp, err := s.Transport().RoundTrip(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		_, err = io.Copy(to, resp.Body)
		return err
	}
	r, w := io.Pipe()
	var posting sync.WaitGroup
	var postErr error
	posting.Go(func() {
		postErr = send(http.MethodPost, web, r, io.Discard)
		_ = r.Close()
	})
	getErr := send(http.MethodGet, wiki, nil, w)
	_ = w.Close()
	posting.Wait()
	if got := bodies.String(); got != "" || !strings.Contains(fmt.Sprint(getErr, postErr), "the label") {
		t.Errorf("%q got out, with %v and %v", got, getErr, postErr)
	}
	s.replay()
}
