package egress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
)

const (
	recordAlert, recordHandshake = 21, 22
	recordHeader, messageHeader  = 5, 4
	// maxHello is many times the size of one with post-quantum keys.
	maxHello = 32 << 10
	// firstRead is as much as a relay moves at once.
	firstRead = 32 << 10
)

// accessDenied is the fatal TLS alert of that name.
var accessDenied = []byte{recordAlert, 3, 3, 0, 2, 2, 49}

var errBadHello = errors.New("it began as TLS does, but with no valid ClientHello of at most 32 KiB")

// An opening is the first bytes that one side of a tunnel sent.
type opening struct {
	bytes []byte
	isTLS bool
	name  string // that a TLS client asked for
}

// with returns the opening and all that arrived with it, to be passed on in one piece:
// some programs take what one read gives for a whole message.
func (o opening) with(ahead *bufio.Reader) []byte {
	rest, _ := ahead.Peek(ahead.Buffered())
	return append(o.bytes, rest...)
}

// sniff reads no more than it needs to tell whether r speaks TLS.
func sniff(r io.Reader) (opening, error) {
	var o opening
	if err := o.read(r, 1); err != nil || o.bytes[0] != recordHandshake && o.bytes[0] != recordAlert {
		return o, err
	}
	err := o.read(r, 1)
	o.isTLS = err == nil && o.bytes[1] == 3
	return o, err
}

func (o *opening) read(r io.Reader, n int) error {
	more := make([]byte, n)
	n, err := io.ReadFull(r, more)
	o.bytes = append(o.bytes, more[:n]...)
	return err
}

// readOpening is sniff for a client. If that speaks TLS, it goes on to read the
// whole ClientHello, however it is divided, and not a byte more.
func readOpening(r io.Reader) (opening, error) {
	o, err := sniff(r)
	if err != nil || !o.isTLS {
		return o, err
	}
	var message []byte
	for start := 0; len(message) < messageSize(message); start = len(o.bytes) {
		if err := o.read(r, start+recordHeader-len(o.bytes)); err != nil {
			return o, err
		}
		size := int(binary.BigEndian.Uint16(o.bytes[start+3:]))
		if o.bytes[start] != recordHandshake || size == 0 || len(o.bytes)+size > maxHello {
			return o, errBadHello
		}
		if err := o.read(r, size); err != nil {
			return o, err
		}
		message = append(message, o.bytes[start+recordHeader:]...)
	}
	if len(message) != messageSize(message) {
		return o, errBadHello
	}
	o.name, err = serverName(o.bytes)
	return o, err
}

// messageSize returns the length of a handshake message, or of its header until
// that has come.
func messageSize(message []byte) int {
	if len(message) < messageHeader {
		return messageHeader
	}
	return messageHeader + int(binary.BigEndian.Uint32(message)&0xffffff)
}

// serverName has crypto/tls parse the hello, by starting a handshake and
// stopping it there.
func serverName(records []byte) (name string, err error) {
	err = errBadHello
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name, err = hello.ServerName, nil
		return nil, io.EOF
	}}
	_ = tls.Server(recording{r: bytes.NewReader(records)}, config).Handshake()
	return name, err
}

// A recording is as much of a connection as a handshake uses.
type recording struct {
	net.Conn
	r io.Reader
}

func (c recording) Read(p []byte) (int, error) { return c.r.Read(p) }
func (recording) Write(p []byte) (int, error)  { return len(p), nil }
