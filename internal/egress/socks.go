package egress

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/netguard"
)

// From RFC 1928.
const (
	socksVersion                     = 5
	socksNoAuth, socksNoMethod       = 0, 0xff
	socksConnect                     = 1
	socksIPv4, socksName, socksIPv6  = 1, 3, 4
	socksOK, socksDenied             = 0, 2
	socksUnreachable                 = 4
	socksBadCommand, socksBadAddress = 7, 8
)

var (
	errNotSOCKS     = errors.New("not a SOCKS5 request that needs no authentication")
	errSOCKSCommand = errors.New("SOCKS5 is served for TCP connections only, not UDP or listening")
)

func (s *Session) serveSOCKS(ctx context.Context, client net.Conn) {
	authority, err := readSOCKS(client)
	if errors.Is(err, errSOCKSCommand) {
		_ = s.refuse(ctx, netguard.Unreadable(), err)
		_ = replySOCKS(client, socksBadCommand)
	}
	if err != nil {
		linger(client)
		return
	}
	_ = client.SetDeadline(time.Time{})
	s.tunnelTo(ctx, client, authority, func(err error) error {
		switch {
		case err == nil:
			return replySOCKS(client, socksOK)
		case errors.Is(err, capability.ErrDenied):
			return replySOCKS(client, socksDenied)
		default:
			return replySOCKS(client, socksUnreachable)
		}
	})
}

// replySOCKS gives no bound address: the host's own are not the client's to know.
func replySOCKS(w io.Writer, code byte) error {
	_, err := w.Write([]byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0})
	return err
}

// readSOCKS returns the "HOST:PORT" that a client asks for.
func readSOCKS(rw io.ReadWriter) (string, error) {
	r := fields{from: rw}
	version := r.next(1)[0]
	if methods := r.counted(); r.err != nil || version != socksVersion || !slices.Contains(methods, socksNoAuth) {
		_, _ = rw.Write([]byte{socksVersion, socksNoMethod})
		return "", errNotSOCKS
	}
	if _, err := rw.Write([]byte{socksVersion, socksNoAuth}); err != nil {
		return "", err
	}
	head := r.next(4)
	var host string
	switch head[3] {
	case socksIPv4:
		host = netip.AddrFrom4([4]byte(r.next(4))).String()
	case socksIPv6:
		host = netip.AddrFrom16([16]byte(r.next(16))).String()
	case socksName:
		host = string(r.counted())
	default:
		_ = replySOCKS(rw, socksBadAddress)
		return "", errNotSOCKS
	}
	port := binary.BigEndian.Uint16(r.next(2))
	switch {
	case r.err != nil || head[0] != socksVersion:
		return "", errNotSOCKS
	case head[1] != socksConnect:
		return "", errSOCKSCommand
	}
	return net.JoinHostPort(host, strconv.Itoa(int(port))), nil
}

// fields reads pieces of known length. After an error it gives zeros.
type fields struct {
	from io.Reader
	err  error
}

func (f *fields) next(n int) []byte {
	field := make([]byte, n)
	if f.err == nil {
		_, f.err = io.ReadFull(f.from, field)
	}
	return field
}

func (f *fields) counted() []byte { return f.next(int(f.next(1)[0])) }
