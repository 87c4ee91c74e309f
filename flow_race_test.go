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
	"testing/synctest"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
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
		defer func() { _ = resp.Body.Close() }()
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

// A stalling store is slow to set the label "untrusted".
type stalling struct{ delegation.MemoryStore }

func (s *stalling) Add(ctx context.Context, charges []delegation.Charge) (string, error) {
	if len(charges) > 0 && strings.HasPrefix(charges[0].Counter, "label1:") && charges[0].Amount > 0 &&
		strings.HasSuffix(charges[0].Counter, ":untrusted") {
		time.Sleep(10 * time.Second)
	}
	return s.MemoryStore.Add(ctx, charges)
}

func TestWorkThatStallsBeforeItsStartIsNotMissedByARead(t *testing.T) {
	for _, isCleared := range []bool{false, true} {
		test := func(t *testing.T) {
			c := shopConfig(t, `{files: {read: [.]}, net: {allow: [web.test, other.test]}, flow: {
  private: {from: {files: [policy.yaml]}, then: {}, else: deny},
  untrusted: {from: {net: web.test}, then: {net: {allow: [web.test, other.test]}}}}}`)
			c.Store = new(stalling)
			s := openShop(t, c)
			ctx := s.as("u1@acme")
			begin := func(url string) (*tools.Op, error) {
				e := capability.Effect{Kind: capability.EffectNet, Target: url}
				return s.Guard().Begin(ctx, tools.Action{Label: "connect", Effects: []tools.Effect{{Effect: e}}})
			}
			var stalled sync.WaitGroup
			stalled.Go(func() {
				op, err := begin("https://web.test:443")
				if (err == nil) != isCleared {
					t.Errorf("the stalled work got %v", err)
				}
				if err == nil {
					_ = op.End(tools.Result{})
				}
			})
			defer stalled.Wait()
			synctest.Wait()
			_, err := s.Files().ReadFile(ctx, "policy.yaml")
			ok(t, err)
			if !isCleared {
				return
			}
			ok(t, s.ClearLabel(ctx, "private"))
			other, err := begin("https://other.test:443")
			ok(t, err)
			context.AfterFunc(other.Context(), func() { _ = other.End(tools.Result{}) })
			stalled.Wait()
			_, err = s.Files().ReadFile(ctx, "policy.yaml")
			ok(t, err)
			if other.Context().Err() == nil {
				t.Error("the read did not stop the other work")
			}
		}
		t.Run(fmt.Sprint("cleared=", isCleared), func(t *testing.T) { synctest.Test(t, test) })
	}
}
