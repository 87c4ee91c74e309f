package sandbox

import (
	"errors"
	"io"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// maxBuffered is the most that an ordinary user's pipe, or a terminal, can hold
// with the kernel's default settings.
const maxBuffered = 1 << 20

// An output copies what a command writes.
type output struct {
	from    *os.File
	to      io.Writer
	stream  int
	observe func(int, []byte) int
	busy    atomic.Bool // what it has read may not have been written yet
	done    chan struct{}
	err     error
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func (o *output) commandEnded() { _ = o.from.SetReadDeadline(time.Now().Add(drainTime)) }

// copy closes the pipe if the writer fails, so that the command finds out as it
// would have without a relay.
func (o *output) copy() {
	defer close(o.done)
	defer o.busy.Store(false)
	defer func() { _ = o.from.Close() }()
	to, release := withoutSIGPIPE(o.to)
	defer release()
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)

	wait, left := true, int64(math.MaxInt64)
	for left > 0 {
		n, err := o.read(buffer[:], wait)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			// A slow writer must still get what the command left behind.
			wait, left = false, max(maxBuffered, unread(o.from))
			_ = o.from.SetReadDeadline(time.Time{}) // or the next read says that it is closed
			continue
		}
		if n <= 0 {
			return // a terminal ends with EIO, a pipe with EOF
		}
		left -= int64(n)
		if o.observe != nil {
			n = o.observe(o.stream, buffer[:n])
		}
		if n == 0 {
			continue
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			if !errors.Is(err, syscall.EPIPE) {
				o.err = err
			}
			return
		}
	}
}

func (o *output) read(buffer []byte, wait bool) (n int, err error) {
	raw, err := o.from.SyscallConn()
	if err != nil {
		return 0, err
	}
	waitErr := raw.Read(func(fd uintptr) bool {
		o.busy.Store(true)
		n, err = kernel.Retry(func() (int, error) { return unix.Read(int(fd), buffer) })
		o.busy.Store(n > 0)
		return !wait || !errors.Is(err, unix.EAGAIN)
	})
	if waitErr != nil {
		return 0, waitErr
	}
	return n, err
}

// flush waits, though not for long, until all that the command has written is copied.
func (o *output) flush() {
	for range drainTime / time.Millisecond {
		waiting := []unix.PollFd{{Events: unix.POLLIN}}
		_ = kernel.Control(o.from, func(fd int) error { // it fails once the copy has ended
			waiting[0].Fd = int32(fd)
			_, err := kernel.Retry(func() (int, error) { return unix.Poll(waiting, 0) })
			return err
		})
		if waiting[0].Revents&unix.POLLIN == 0 && !o.busy.Load() {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// withoutSIGPIPE returns a writer for w's stream on which a broken pipe is only an
// error. On descriptors 1 and 2 Go would end the host, before it had logged the
// command or kept its changes.
func withoutSIGPIPE(w io.Writer) (_ io.Writer, release func()) {
	var own *os.File
	if f, ok := w.(*os.File); ok {
		_ = kernel.Control(f, func(fd int) (err error) { // if it fails, f will have to do
			if fd != unix.Stdout && fd != unix.Stderr {
				return nil
			}
			if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, unix.Stderr+1); err == nil {
				own = os.NewFile(uintptr(fd), f.Name())
			}
			return err
		})
	}
	if own == nil {
		return w, func() {}
	}
	return own, func() { _ = own.Close() }
}

// unread returns how many bytes wait in a pipe. A terminal can hold more than it says.
func unread(f *os.File) int64 {
	var n uint32
	_ = kernel.Control(f, func(fd int) (err error) {
		n, err = unix.IoctlGetUint32(fd, unix.TIOCINQ)
		return err
	})
	return int64(n)
}
