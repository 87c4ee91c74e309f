// Package filelock locks files that are already open, so that taking a lock
// costs one system call. A lock belongs to the open file, not to the process,
// and ends when the file is closed or the process dies.
package filelock

import "os"

// Lock waits for the exclusive lock on f.
func Lock(f *os.File) error { return wrap("lock", f, lock(f, true)) }

// Unlock releases the lock on f.
func Unlock(f *os.File) error { return wrap("unlock", f, unlock(f)) }

// Held reports whether someone holds the lock on the named file.
func Held(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close() //nolint:errcheck // nothing was written
	if err := lock(f, false); err != nil {
		return busy(err)
	}
	_ = unlock(f) // closing does it too, unless a forked child shares f
	return false
}

func wrap(op string, f *os.File, err error) error {
	if err != nil {
		return &os.PathError{Op: op, Path: f.Name(), Err: err}
	}
	return nil
}
