package sandbox

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// backgroundPeriod is how often keys that wait for another job are looked at again.
const backgroundPeriod = 50 * time.Millisecond

// An input copies the caller's stream to a command. It takes no more from a
// file or pipe than the command reads, as a loop in a shell expects.
type input struct {
	from io.Reader
	to   *os.File
	// When from is a file, source is a copy of its descriptor, and wake
	// interrupts the wait for it. When to is a pipe, theirs is its other end.
	source, wake, theirs int
	kind                 uint32 // of source

	undelivered int64
	done        chan struct{}
	err         error
}

func newInput(from io.Reader, to *os.File, theirs int) (*input, error) {
	in := &input{from: from, to: to, source: -1, wake: -1, theirs: -1}
	f, isFile := from.(*os.File)
	if !isFile {
		return in, nil
	}
	err := kernel.Control(f, func(fd int) (err error) {
		var st unix.Stat_t
		if err := unix.Fstat(fd, &st); err != nil {
			return err
		}
		in.kind = st.Mode & unix.S_IFMT
		in.source, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	if err == nil {
		in.wake, err = unix.Eventfd(0, unix.EFD_CLOEXEC)
	}
	if err == nil && theirs >= 0 && (in.kind == unix.S_IFREG || in.kind == unix.S_IFIFO) {
		in.theirs, err = unix.FcntlInt(uintptr(theirs), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		in.close()
		return nil, &os.PathError{Op: "read", Path: f.Name(), Err: err}
	}
	return in, nil
}

func (in *input) close() {
	if in != nil {
		_ = in.to.Close()
		kernel.CloseFDs(in.source, in.wake, in.theirs)
	}
}

func (in *input) start() {
	if in == nil {
		return
	}
	in.done = make(chan struct{})
	go func() {
		defer close(in.done)
		defer func() { _ = in.to.Close() }()
		if in.kind == unix.S_IFIFO {
			in.lend()
		} else {
			in.copy()
		}
	}()
}

func (in *input) copy() {
	buffer := make([]byte, 32<<10)
	for {
		n, err := in.read(buffer)
		written, writeErr := in.to.Write(buffer[:n])
		in.undelivered += int64(n - written)
		if err != nil && !errors.Is(err, io.EOF) {
			in.err = err
		}
		if err != nil || writeErr != nil {
			return
		}
	}
}

func (in *input) read(buffer []byte) (int, error) {
	if in.source < 0 {
		return in.from.Read(buffer)
	}
	for in.await(in.source, unix.POLLIN) {
		if in.isInBackground() {
			time.Sleep(backgroundPeriod)
			continue
		}
		n, err := unix.Read(in.source, buffer)
		if n > 0 {
			return n, nil
		}
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			continue
		}
		// The command would take a file that fails for a shorter one. A terminal or a
		// socket fails when it hangs up, and nohup's /dev/null always does.
		if err != nil && (in.kind == unix.S_IFREG || in.kind == unix.S_IFDIR) {
			return 0, err
		}
		break
	}
	return 0, io.EOF
}

// isInBackground reports whether the source is a terminal whose keys are for
// another job. Reading it would stop the host, though the command may want no input.
func (in *input) isInBackground() bool {
	if in.kind != unix.S_IFCHR {
		return false
	}
	now, _ := placeOn(in.source) // a read will say if it has hung up
	return now == wire.Background
}

// await waits for an event on fd, and reports false if the command ends first.
func (in *input) await(fd int, event int16) bool {
	fds := []unix.PollFd{{Fd: int32(in.wake), Events: unix.POLLIN}, {Fd: int32(fd), Events: event}}
	_, err := kernel.Retry(func() (int, error) { return unix.Poll(fds, -1) })
	return err == nil && fds[0].Revents == 0
}

// lend shows the command what waits in the caller's pipe, one page at a time,
// and takes it from there only once the command has read it.
func (in *input) lend() {
	in.err = kernel.Control(in.to, func(to int) error {
		size, err := unix.FcntlInt(uintptr(to), unix.F_SETPIPE_SZ, 1) // so that it is writable only when empty
		if err != nil {
			return err
		}
		null, err := unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer kernel.CloseFDs(null)
		for in.await(in.source, unix.POLLIN) {
			n, err := unix.Tee(in.source, to, size, unix.SPLICE_F_NONBLOCK)
			if errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) && in.await(to, unix.POLLOUT) {
				continue
			}
			if n <= 0 {
				break
			}
			in.await(to, unix.POLLOUT)
			left, _ := unix.IoctlGetUint32(to, unix.TIOCINQ)
			if taken := int(n) - int(left); taken > 0 {
				// Unlike a read, this cannot block if another reader got there first.
				_, _ = unix.Splice(in.source, nil, null, nil, taken, unix.SPLICE_F_NONBLOCK)
			}
		}
		return nil
	})
}

// stop ends the copy. A reader that is not a file cannot be interrupted, and is
// left to end at its next read.
func (in *input) stop() error {
	if in == nil {
		return nil
	}
	if in.source < 0 {
		_ = in.to.Close()
		if arrivesWithin(in.done, stuckTime) {
			return in.err
		}
		return nil
	}
	_, _ = unix.Write(in.wake, []byte{1, 0, 0, 0, 0, 0, 0, 1}) // any count but zero
	_ = in.to.Close()
	<-in.done
	if left, err := unix.IoctlGetUint32(in.theirs, unix.TIOCINQ); err == nil && in.kind == unix.S_IFREG {
		_, _ = unix.Seek(in.source, -in.undelivered-int64(left), io.SeekCurrent)
	}
	in.close()
	if errors.As(in.err, new(unix.Errno)) {
		return os.NewSyscallError("passing input to the command", in.err)
	}
	return nil // the command ended before the copy began
}
