package sandbox

import (
	"encoding/binary"
	"iter"
	"os"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

const (
	entryEvents   = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO
	contentEvents = unix.IN_MODIFY | unix.IN_ATTRIB
)

// watches is an inotify instance. Its zero value, for a user who has run out of
// those, watches nothing.
type watches struct {
	file    *os.File
	fd      int
	folders map[int]*folder
	buffer  []byte
}

type event struct {
	folder *folder // nil if it is no longer watched
	name   string
	mask   uint32
}

func newWatches() watches {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return watches{}
	}
	return watches{os.NewFile(uintptr(fd), "inotify"), fd, map[int]*folder{}, make([]byte, 16<<10)}
}

// add watches f, which is open as dir. It returns the folder that is left
// without a watch, if one is: f, or another path to the same folder.
func (w *watches) add(f *folder, dir int) (unwatched *folder) {
	if w.file == nil {
		return f
	}
	mask := uint32(entryEvents | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK)
	if f.mount.Write {
		mask |= contentEvents
	}
	watch, err := unix.InotifyAddWatch(w.fd, kernel.FDPath(dir), mask)
	if watch != f.watch {
		w.remove(f)
	}
	if err != nil {
		return f
	}
	if other := w.folders[watch]; other != nil && other != f {
		other.watch, unwatched = -1, other
	}
	f.watch, w.folders[watch] = watch, f
	return unwatched
}

func (w *watches) remove(f *folder) {
	if f.watch >= 0 {
		_, _ = unix.InotifyRmWatch(w.fd, uint32(f.watch)) // it may have gone with its folder
		delete(w.folders, f.watch)
		f.watch = -1
	}
}

// pending yields the events that had arrived when it was called, and no more,
// so that a busy writer cannot keep its caller for ever.
func (w *watches) pending() iter.Seq[event] {
	return func(yield func(event) bool) {
		for left := w.queued(); left > 0; {
			n, err := kernel.Retry(func() (int, error) { return unix.Read(w.fd, w.buffer) })
			if err != nil {
				yield(event{mask: unix.IN_Q_OVERFLOW})
				return
			}
			left -= n
			for data := w.buffer[:n]; len(data) > 0; {
				word := func(i int) uint32 { return binary.NativeEndian.Uint32(data[4*i:]) }
				end := unix.SizeofInotifyEvent + word(3)
				name := unix.ByteSliceToString(data[unix.SizeofInotifyEvent:end])
				if !yield(event{w.folders[int(int32(word(0)))], name, word(1)}) {
					return
				}
				data = data[end:]
			}
		}
	}
}

// queued returns the size in bytes of the events that wait.
func (w *watches) queued() int {
	if w.file == nil {
		return 0
	}
	n, _ := unix.IoctlGetUint32(w.fd, unix.TIOCINQ) // FIONREAD, which cannot fail here
	return int(n)
}

// notify calls f while events wait, until the watches are closed or f returns false.
func (w *watches) notify(f func() bool) {
	if w.file == nil {
		return
	}
	if raw, err := w.file.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) bool {
			for w.queued() > 0 {
				if !f() {
					return true
				}
			}
			return false
		})
	}
}

func (w *watches) close() {
	if w.file != nil {
		_ = w.file.Close()
	}
}
