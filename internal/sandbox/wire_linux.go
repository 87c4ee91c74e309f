package sandbox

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

	"golang.org/x/sys/unix"
)

const (
	maxMessage = 64 << 20 // far more than the kernel takes as arguments
	maxFDs     = 8
)

// errHelperGone means that the other end of a conn has exited.
var errHelperGone = errors.New("a sandbox helper has exited")

// A conn carries messages and descriptors between the host and one helper.
// The encoding is gob because paths and arguments need not be UTF-8.
type conn struct {
	file *os.File
	raw  syscall.RawConn

	sending sync.Mutex
	out, in bytes.Buffer
	enc     *gob.Encoder
	dec     *gob.Decoder
}

func newConn(fd int) (*conn, error) {
	c := &conn{file: os.NewFile(uintptr(fd), "sandbox")}
	c.enc, c.dec = gob.NewEncoder(&c.out), gob.NewDecoder(&c.in)
	var err error
	c.raw, err = c.file.SyscallConn()
	return c, err
}

// connPair returns the host's end, and the descriptor to give to a helper.
func connPair() (*conn, int, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, -1, os.NewSyscallError("socketpair", err)
	}
	if err := unix.SetNonblock(fds[0], true); err != nil {
		closeFDs(fds[:]...)
		return nil, -1, err
	}
	c, err := newConn(fds[0])
	return c, fds[1], err
}

func (c *conn) close() { _ = c.file.Close() }

func send[T any](c *conn, message T, fds ...int) error {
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
			n, err = retry(func() (int, error) { return unix.SendmsgN(int(fd), data, rights, nil, unix.MSG_NOSIGNAL) })
			return !errors.Is(err, unix.EAGAIN)
		})
		if err = errors.Join(waitErr, err); err != nil {
			return fmt.Errorf("%w: %w", errHelperGone, err)
		}
		data, rights = data[n:], nil
	}
	return nil
}

func receive[T any](c *conn) (message T, fds []int, err error) {
	size, fds, err := c.receiveHeader()
	if err == nil && size > maxMessage {
		err = errors.New("its message is too long")
	}
	if err == nil {
		_, err = io.CopyN(&c.in, c.file, int64(size))
	}
	if err == nil {
		err = c.dec.Decode(&message)
	}
	if err != nil {
		closeFDs(fds...)
		return message, nil, fmt.Errorf("%w: %w", errHelperGone, err)
	}
	return message, fds, nil
}

func (c *conn) receiveHeader() (size uint32, fds []int, err error) {
	var header [4]byte
	var n, controlLen, flags int
	control := make([]byte, unix.CmsgSpace(4*maxFDs))
	waitErr := c.raw.Read(func(fd uintptr) bool {
		n, err = retry(func() (n int, err error) {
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

// A failure is an error as it crosses a conn.
type failure struct {
	Text  string
	Errno syscall.Errno
}

func (f *failure) Error() string { return f.Text }
func (f *failure) Unwrap() error { return f.Errno }

// An answer is a helper's reply to one request.
type answer struct {
	Failure *failure
	Lookup  *LookupError
	Swap    *SwapError
	Paths   []string
	Shields []shieldID
	Settled bool // no shield but those is up
	Stopped syscall.Signal
	Ended   *ended
}

// reply sends an answer and gives away fds.
func reply(c *conn, a answer, err error, fds ...int) error {
	defer closeFDs(fds...)
	if err != nil && !errors.As(err, &a.Lookup) && !errors.As(err, &a.Swap) {
		a.Failure = &failure{Text: err.Error()}
		errors.As(err, &a.Failure.Errno)
	}
	return send(c, a, fds...)
}

// await reads an answer that comes with wantFDs descriptors.
func await(c *conn, wantFDs int) (answer, []int, error) {
	a, fds, err := receive[answer](c)
	switch {
	case err != nil:
	case a.Lookup != nil:
		err = a.Lookup
	case a.Swap != nil:
		err = a.Swap
	case a.Failure != nil:
		err = a.Failure
	case len(fds) != wantFDs:
		err = fmt.Errorf("a sandbox helper sent %d descriptors, not %d", len(fds), wantFDs)
	default:
		return a, fds, nil
	}
	closeFDs(fds...)
	return answer{}, nil, err
}

func call[T any](c *conn, request T, wantFDs int, fds ...int) (answer, []int, error) {
	if err := send(c, request, fds...); err != nil {
		return answer{}, nil, err
	}
	return await(c, wantFDs)
}

func retry(f func() (int, error)) (int, error) {
	for {
		if n, err := f(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

func closeFDs(fds ...int) {
	for _, fd := range fds {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}
