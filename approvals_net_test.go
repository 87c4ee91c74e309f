package writlet_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// receiving returns a server's URL, and the bodies that reach it.
func receiving(t *testing.T) (string, *testenv.Output) {
	bodies := new(testenv.Output)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(bodies, r.Body)
		fmt.Fprint(w, "served")
	}))
	t.Cleanup(server.Close)
	return server.URL, bodies
}

func TestAnAnswerThatWaitsIsGoodOnlyForItsBody(t *testing.T) {
	url, bodies := receiving(t)
	s := openShop(t, shopConfig(t, fmt.Sprintf("{net: {allow: %q}, ask: [net]}", url)))
	ctx := s.as("u1@acme")
	post := func(body string) {
		s.builtin(ctx, "fetch", fmt.Sprintf(`{"url":%q,"method":"POST","body":%q}`, url, body))
	}
	post("harmless")
	if text := s.answerAll(); !strings.Contains(text, "8 bytes") || strings.Contains(text, "harmless") {
		t.Errorf("it kept the question:\n%s", text)
	}
	post("personal")
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, io.MultiReader(strings.NewReader("streamed")))
	ok(t, err)
	_, err = s.Transport().RoundTrip(req) //nolint:bodyclose // it is refused
	failsWith(t, err, "waits")
	post("harmless")
	if got := bodies.String(); got != "harmless" {
		t.Errorf("the server got %q", got)
	}
	s.replay()
}

func TestAPersonIsShownTheBodyAndTheLogIsNot(t *testing.T) {
	url, bodies := receiving(t)
	c := shopConfig(t, fmt.Sprintf("{net: {allow: %q}, ask: [net]}", url))
	var asked string
	c.Approve = func(_ context.Context, q tools.Question) (bool, error) {
		asked = q.String()
		return true, nil
	}
	s := openShop(t, c)
	for length, want := range map[int64]string{8: "body: personal", -1: "ANYTHING"} {
		body := io.MultiReader(strings.NewReader("personal"))
		req, err := http.NewRequestWithContext(s.as("u1@acme"), http.MethodPost, url, body)
		ok(t, err)
		req.Header.Set("X-Note", "personal")
		req.Header.Set("Authorization", "Bearer hunter2hunter2")
		req.Header.Set("X-Api-Key", "hunter2hunter2")
		req.Header.Set("Cookie", "id=hunter2hunter2")
		req.ContentLength = length
		resp, err := s.Transport().RoundTrip(req)
		ok(t, err)
		ok(t, resp.Body.Close())
		if !strings.Contains(asked, want) || !strings.Contains(asked, "Note: personal") ||
			strings.Contains(asked, "hunter2") {
			t.Errorf("it asked:\n%s", asked)
		}
	}
	log, err := json.Marshal(s.records(provenance.Filter{}))
	ok(t, err)
	if got := bodies.String(); got != "personalpersonal" || strings.Contains(string(log), "personal") {
		t.Errorf("the server got %q, and the log %s", got, log)
	}
}
