package egress

import (
	"net"
	"testing"
)

// A pipe gives each write to one read, so a split cannot go unseen.
func TestFirstBytesArriveInOnePiece(t *testing.T) {
	session := setup(t).command().Session
	connect := func(pass func(*tunnel, net.Conn) error) (client, server net.Conn) {
		client, near := net.Pipe()
		far, server := net.Pipe()
		done := make(chan struct{})
		go func() {
			defer close(done)
			_ = pass(&tunnel{Session: session, client: near}, far)
		}()
		t.Cleanup(func() { <-done })
		return client, server
	}
	carry := func(from, to net.Conn, text string) {
		go func() { _, _ = from.Write([]byte(text)) }()
		got := make([]byte, 100)
		n, err := to.Read(got)
		must(t, err)
		want(t, "the first read", string(got[:n]), text)
		must(t, from.Close())
		must(t, to.Close())
	}
	for _, text := range []string{"PING\r\n", "\x16 is not always TLS", "x"} {
		client, server := connect((*tunnel).passAny)
		carry(client, server, text)
	}
	client, server := connect(func(tn *tunnel, far net.Conn) error { return tn.passTLS(opening{bytes: []byte("h")}, far) })
	expect(t, server, "h")
	carry(server, client, "\x16\x03\x03 and the rest")
}
