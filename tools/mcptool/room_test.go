package mcptool_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/tools/mcptool"
	"github.com/writlet/writlet/tools/mcptool/internal/lines"
)

func TestALargeBodyIsNotReadUntilThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := mcptool.Handler(mcp.NewServer(&mcp.Implementation{Name: "test"}, nil))
		post := func(body io.Reader, length int64) int {
			r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/mcp", body)
			r.ContentLength = length
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, r)
			return w.Code
		}
		slow, sender := io.Pipe()
		go post(slow, lines.MaxMessage)
		synctest.Wait()
		text := strings.Repeat("x", 4*lines.Small)
		for _, length := range []int64{int64(len(text)), -1} {
			body := strings.NewReader(text)
			if status := post(body, length); status != http.StatusServiceUnavailable || body.Len() == 0 {
				t.Errorf("with the length %d: status %d, and %d bytes unread", length, status, body.Len())
			}
		}
		if status := post(strings.NewReader("x"), -1); status != http.StatusBadRequest {
			t.Errorf("a small body was not read: status %d", status)
		}
		_ = sender.Close()
		synctest.Wait()
		if status := post(strings.NewReader(text), -1); status != http.StatusBadRequest {
			t.Errorf("with room, a large body was not read: status %d", status)
		}
	})
}
