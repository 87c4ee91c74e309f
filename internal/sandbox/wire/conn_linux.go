package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// Bounds on one message.
const (
	MaxMessage = 64 << 20 // far more than the kernel takes as arguments
	MaxFDs     = 8
)

// ErrHelperGone means that the other end of a conn has exited.
var ErrHelperGone = errors.New("a sandbox helper has exited")

// A Conn carries messages and descriptors between the host and one helper.
// The encoding is gob because paths and arguments need not be UTF-8.
type Conn struct {
	file *os.File
	raw  syscall.RawConn

	sending sync.Mutex
	out, in bytes.Buffer
	enc     *gob.Encoder
	dec     *gob.Decoder
}

// NewConn takes over a socket.
func NewConn(fd int) (*Conn, error) {
	c := &Conn{file: os.NewFile(uintptr(fd), "sandbox")}
	c.enc, c.dec = gob.NewEncoder(&c.out), gob.NewDecoder(&c.in)
	var err error
	c.raw, err = c.file.SyscallConn()
	return c, err
}

// ConnPair returns the host's end, and the descriptor to give to a helper.
func ConnPair() (*Conn, int, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, -1, os.NewSyscallError("socketpair", err)
	}
	if err := unix.SetNonblock(fds[0], true); err != nil {
		kernel.CloseFDs(fds[:]...)
		return nil, -1, err
	}
	c, err := NewConn(fds[0])
	return c, fds[1], err
}

// Close makes the other end's next Receive fail.
func (c *Conn) Close() { _ = c.file.Close() }

// Send sends a message and copies of fds. It is safe for concurrent use.
func Send[T any](c *Conn, message T, fds ...int) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.out.Reset()
	c.out.WriteString("size")
	if err := c.enc.Encode(message); err != nil {
		return err
	}
	data := c.out.Bytes()
	binary.LittleEndian.PutUint32(data, uint32(len(data)-4))
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	for len(data) > 0 {
		var n int
		var err error
		waitErr := c.raw.Write(func(fd uintptr) bool {
			n, err = kernel.Retry(func() (int, error) {
				return unix.SendmsgN(int(fd), data, rights, nil, unix.MSG_NOSIGNAL)
			})
			return !errors.Is(err, unix.EAGAIN)
		})
		if err = errors.Join(waitErr, err); err != nil {
			return fmt.Errorf("%w: %w", ErrHelperGone, err)
		}
		data, rights = data[n:], nil
	}
	return nil
}

// Receive returns the next message and its descriptors.
func Receive[T any](c *Conn) (message T, fds []int, err error) {
	size, fds, err := c.receiveHeader()
	if err == nil && size > MaxMessage {
		err = errors.New("its message is too long")
	}
	if err == nil {
		_, err = io.CopyN(&c.in, c.file, int64(size))
	}
	if err == nil {
		err = c.dec.Decode(&message)
	}
	if err != nil {
		kernel.CloseFDs(fds...)
		return message, nil, fmt.Errorf("%w: %w", ErrHelperGone, err)
	}
	return message, fds, nil
}

func (c *Conn) receiveHeader() (size uint32, fds []int, err error) {
	var header [4]byte
	var n, controlLen, flags int
	control := make([]byte, unix.CmsgSpace(4*MaxFDs))
	waitErr := c.raw.Read(func(fd uintptr) bool {
		n, err = kernel.Retry(func() (n int, err error) {
			n, controlLen, flags, _, err = unix.Recvmsg(int(fd), header[:], control, unix.MSG_CMSG_CLOEXEC)
			return n, err
		})
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = errors.Join(waitErr, err); err != nil {
		return 0, nil, err
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:controlLen]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0]) // the kernel wrote it
	}
	if flags&unix.MSG_CTRUNC != 0 {
		return 0, fds, unix.EMFILE
	}
	_, err = io.ReadFull(c.file, header[n:])
	return binary.LittleEndian.Uint32(header[:]), fds, err
}
