package httptool

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
)

func TestTheLargestBodyByDefault(t *testing.T) {
	client, server := pair(t)
	server.serve(Route{Tool: "refund"}, echo)
	ctx, body := client.hold(terms(anyCall)), five+strings.Repeat(" ", 1<<20-len(five))
	server.post(ctx, "/refund", body).is(t, 200, body)
	server.post(ctx, "/refund", body+" ").denies(t, 413, capability.CodeArgument, "limit of 1048576 bytes")
	server.ran(1)
}

func TestTheLargestBodyThatCanBeAllowed(t *testing.T) {
	client, server := pair(t)
	ctx := client.hold(terms(anyCall))
	for size, want := range map[int]string{16 << 20: "<nil>", 16<<20 + 1: "16 MiB"} {
		server.MaxBody = int64(size)
		_, atServer := server.Wrap(Route{Tool: "refund"}, http.HandlerFunc(echo))
		r := server.request(ctx, "/refund", strings.Repeat("a", size))
		r.Header.Set("Content-Type", "text/plain")
		_, atClient := (&Transport{Origin: server.url}).sign(r)
		if !strings.Contains(fmt.Sprint(atServer), want) || !strings.Contains(fmt.Sprint(atClient), want) {
			t.Errorf("%d bytes: got %v and %v, want %s", size, atServer, atClient, want)
		}
	}
}

func TestTheLongestHeader(t *testing.T) {
	for size, want := range map[int]string{300 << 10: "<nil>", 300<<10 + 1: "300 KiB"} {
		header := []string{scheme + " " + strings.Repeat("a", size-2) + "~a"}
		if _, err := parseHeader(header); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d bytes: got %v, want %s", size, err, want)
		}
	}
}

func TestADenialThatIsTooLongIsStillOne(t *testing.T) {
	for size, want := range map[int]string{64 << 10: "its own", 64<<10 + 1: "answered 403"} {
		const body = `{"rule":"its own"}`
		err := Denied(&http.Response{
			Status: "403", Header: http.Header{denialHeader: {string(capability.CodeArgument)}},
			Body: io.NopCloser(strings.NewReader(strings.Repeat(" ", size-len(body)) + body)),
		})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d bytes: got %v, want %s", size, err, want)
		}
	}
}
