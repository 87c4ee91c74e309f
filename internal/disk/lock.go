package disk

import (
	"errors"
	"os"

	"github.com/gofrs/flock"
)

// ErrLocked means that another holds a lock.
var ErrLocked = errors.New("it is locked")

// LockFolder takes the lock of a folder, which the end of the process releases too.
// Unless wait is set, it fails with [ErrLocked] if another has it.
func LockFolder(dir string, wait bool) (unlock func(), err error) {
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	if wait {
		err = lock.Lock()
	} else {
		_, err = lock.TryLock()
	}
	if err != nil {
		return nil, err
	}
	if !lock.Locked() {
		return nil, ErrLocked
	}
	unlock = func() { _ = lock.Unlock() } // nothing was written through it
	// Its last holder may have removed it.
	if _, err := os.Lstat(dir); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}
