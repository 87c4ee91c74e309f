package upstream

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

func TestTenRedirectsAreFollowed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if left, _ := strconv.Atoi(r.URL.Path[1:]); left > 0 {
			http.Redirect(w, r, fmt.Sprint("/", left-1), http.StatusTemporaryRedirect)
		}
	}))
	defer server.Close()
	client := server.Client()
	client.CheckRedirect = checkRedirect
	for path, want := range map[string]string{"/10": "<nil>", "/11": "more than 10 times"} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+path, nil)
		resp, err := client.Do(req)
		if err == nil {
			err = resp.Body.Close()
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
	}
}
