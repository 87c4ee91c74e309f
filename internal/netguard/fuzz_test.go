package netguard

import (
	"bytes"
	"net"
	"net/url"
	"regexp"
	"testing"
)

// A cannedProxy gives its answer, whatever it is asked.
type cannedProxy struct {
	net.Conn
	answer *bytes.Reader
}

func (c cannedProxy) Read(p []byte) (int, error) { return c.answer.Read(p) }
func (cannedProxy) Write(p []byte) (int, error)  { return len(p), nil }

// FuzzUpstreamAnswer checks that only a success opens a tunnel through the host's
// own proxy, and that none of the server's bytes are taken for the proxy's.
func FuzzUpstreamAnswer(f *testing.F) {
	f.Add([]byte("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nSSH-2.0\r\n\r\n"))
	f.Add([]byte("HTTP/1.0 407 No\n\n"))
	success := regexp.MustCompile(`^HTTP/\d\.\d +2\d\d(?s:.*?)\n\r?\n`)
	f.Fuzz(func(t *testing.T, answer []byte) {
		conn := cannedProxy{answer: bytes.NewReader(answer)}
		if connect(conn, &url.URL{Scheme: HTTP}, Endpoint{TCP, "example.com", 22}) != nil {
			return
		}
		if read := answer[:len(answer)-conn.answer.Len()]; !bytes.Equal(read, success.Find(answer)) {
			t.Fatalf("took %q for a success", read)
		}
	})
}
