package undo

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
)

// maxSettled is how many files one heartbeat looks at, since changes wait meanwhile.
const maxSettled = 2000

// watch follows the files that a change wrote to, moved or removed.
func (r *Recorder) watch(records []record) {
	for _, rec := range records {
		id := rec.state.id
		switch {
		case !rec.state.isFile():
		case rec.kind == kindWrite, rec.kind == kindMeta:
			r.unsettled[id] = rec.path
		case rec.kind == kindRename && r.unsettled[id] == rec.path:
			r.unsettled[id] = rec.other
		case (rec.kind == kindRemove || rec.kind == kindUnlink) && r.unsettled[id] == rec.path:
			delete(r.unsettled, id)
		}
	}
}

// settle notes the state of the files that the call has finished writing. To change one again it
// must open it, so any other change is known to be someone else's, even while the call runs for hours.
func (r *Recorder) settle() {
	count := 0
	for id, path := range r.unsettled {
		if count++; count > maxSettled {
			return
		}
		found, err := r.closedState(path)
		if errors.Is(err, unix.EAGAIN) {
			continue
		}
		// After any other error, the seal is the first to note its state.
		delete(r.unsettled, id)
		if err == nil && found.id == id {
			r.add(record{kind: kindSettled, time: max(r.now().UnixNano(), r.last), path: path, state: found})
		}
	}
}

// closedState describes a file, or fails with EAGAIN if anyone has it open for writing.
// The kernel tells that by refusing a lease.
func (r *Recorder) closedState(path string) (found state, err error) {
	at := Name{Path: path}
	at.Entry, _ = r.fromRoot(path)
	err = at.use(func(e disk.Entry) error {
		f, err := open(e, unix.O_RDONLY)
		if err != nil {
			return err
		}
		defer closeRead(f)
		if _, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
			return err
		}
		found, err = stat(disk.Entry{Dir: int(f.Fd())})
		found.sum = indexSum(e, found)
		_, unlockErr := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
		return errors.Join(err, unlockErr)
	})
	return found, err
}
