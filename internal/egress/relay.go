package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/writlet/writlet/internal/netguard"
)

// drainTime is how long the last bytes of one side may take to reach the other, once the first is gone.
const drainTime = 10 * time.Second

// Join copies both ways until both have ended, and closes both sides. Each sees
// the other end as it did: cleanly, or with a reset. Once serving is done, the
// server's last bytes have a while to be passed on, and then both are reset.
func Join(serving context.Context, client, server net.Conn) {
	defer context.AfterFunc(serving, func() { _ = client.SetDeadline(time.Now().Add(drainTime)) })()
	_ = relay(client, server, nil) // both sides have been told
}

// relay is [Join] with no time limit. Vet, if not nil, sends the client's first bytes itself.
func relay(client net.Conn, server io.ReadWriteCloser, vet func() error) error {
	closeBoth := func() {
		_ = client.Close()
		_ = server.Close()
	}
	defer closeBoth()
	reset := func() {
		netguard.Reset(client)
		netguard.Reset(server)
	}
	drain := time.AfterFunc(drainTime, reset)
	drain.Stop()
	defer drain.Stop()

	copyTo := func(to, from *side) error {
		_, err := io.Copy(to, from)
		if err == nil {
			err = to.closeWrite()
		}
		switch {
		case err == nil:
		case errors.Is(err, errors.ErrUnsupported): // it cannot be closed by half
			closeBoth()
		case to.gone.Load() != nil: // what it said before it went is still to be read
			drain.Reset(drainTime)
		default:
			reset()
		}
		return err
	}
	near, far := newSide(client), newSide(server)
	down := make(chan error)
	go func() { down <- copyTo(near, far) }()
	var err error
	if vet != nil {
		err = vet()
	}
	if err == nil {
		err = copyTo(far, near)
	} else {
		reset()
	}
	markDelivered(client)
	return errors.Join(err, <-down)
}

// A side is one connection of a relay. The kernel reports a reset only once, so if
// a write gets the error, a read finds a clean end. A side gives the error to both.
type side struct {
	conn    io.ReadWriter
	writing chan struct{}               // held for each write
	gone    atomic.Pointer[net.OpError] // why a write failed
}

func newSide(conn io.ReadWriter) *side { return &side{conn: conn, writing: make(chan struct{}, 1)} }

func (s *side) Write(p []byte) (int, error) {
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	n, err := s.conn.Write(p)
	return n, s.note(err)
}

func (s *side) closeWrite() error { return s.note(netguard.CloseWrite(s.conn)) }

func (s *side) note(err error) error {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		s.gone.Store(failure)
	}
	return err
}

func (s *side) Read(p []byte) (int, error) {
	n, err := s.conn.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	// After a reset a write returns at once. One that goes on waiting is to a peer that is still there.
	select {
	case s.writing <- struct{}{}:
		<-s.writing
	case <-time.After(lingerTime):
	}
	if failure := s.gone.Load(); failure != nil && errors.Is(failure, syscall.ECONNRESET) {
		return n, failure
	}
	return n, err
}
