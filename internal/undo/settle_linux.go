package undo

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
)

// maxSettled is how many files one heartbeat looks at, since changes wait meanwhile.
const maxSettled = 2000

// watch follows the files that may be open for writing, through each change of their names.
func (r *Recorder) watch(records []record) {
	for _, rec := range records {
		id, isWatched := r.unsettled[rec.path]
		switch {
		case rec.kind == kindRename && rec.state.isDir():
			r.watchMoved(rec.path, rec.other)
		case !rec.state.isFile():
		case rec.kind == kindWrite, rec.kind == kindMeta:
			r.unsettled[rec.path] = rec.state.id
		case !isWatched:
		case rec.kind == kindLink:
			r.unsettled[rec.other] = id // the first name may go
		case rec.kind == kindRename:
			delete(r.unsettled, rec.path)
			r.unsettled[rec.other] = id
		case rec.kind == kindRemove, rec.kind == kindUnlink:
			delete(r.unsettled, rec.path)
		}
	}
}

// watchMoved follows the files in a folder that has moved.
func (r *Recorder) watchMoved(from, to string) {
	from, to = from+"/", to+"/"
	for path, id := range r.unsettled {
		if rest, isInside := strings.CutPrefix(path, from); isInside {
			delete(r.unsettled, path)
			r.unsettled[to+rest] = id // this is not inside, should the loop come to it
		}
	}
}

// settle notes the state of the files that the call has finished writing. To change one again it
// must open it, so any other change is known to be someone else's, even while the call runs for hours.
func (r *Recorder) settle() {
	count := 0
	for path, id := range r.unsettled {
		if count++; count > maxSettled {
			return
		}
		found, err := r.closedState(path)
		if errors.Is(err, unix.EAGAIN) {
			continue
		}
		// After any other error, the seal is the first to note its state.
		delete(r.unsettled, path)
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
