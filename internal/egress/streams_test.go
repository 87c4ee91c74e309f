package egress

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestARequestInHTTP2PastTheLimitWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&Proxy{limits: defaultLimits}).Session(t.Context())
		var begun atomic.Int32
		finish := make(chan struct{})
		defer close(finish)
		for range 257 {
			r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
			go s.serveStream(nil, r, func(http.ResponseWriter, *http.Request) {
				begun.Add(1)
				<-finish
			})
		}
		for _, want := range []int32{256, 257} {
			if synctest.Wait(); begun.Load() != want {
				t.Errorf("%d have begun, want %d", begun.Load(), want)
			}
			finish <- struct{}{}
		}
	})
}
