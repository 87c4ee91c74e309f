package delegation

import (
	"crypto/rand"
	"errors"
	"os"
	"syscall"
)

// A folder store sets room aside, so that a full disk cannot keep a token from being revoked.
// A step is one block of most file systems, and takes about 40 revocations.
const (
	reserveStep = 4 << 10
	reserveSize = 16 * reserveStep
)

// fillReserve takes what room it can get. The store works without any.
func (s *FolderStore) fillReserve() {
	if info, err := os.Stat(s.path(reserveFile)); err == nil && info.Size() >= reserveSize {
		return
	}
	f, err := os.OpenFile(s.path(reserveFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	filling := make([]byte, reserveSize)
	_, _ = rand.Read(filling) // zeros could be compressed away
	_, _ = f.Write(filling)
	_ = f.Close()
}

// withReserve tries write again for as long as the disk is full and there is room to free.
func (s *FolderStore) withReserve(write func() error) error {
	err := write()
	for isFull(err) && s.drawOnReserve() {
		err = write()
	}
	return err
}

// drawOnReserve frees one step, since other writers will take whatever is over.
// It reports false if none is left.
func (s *FolderStore) drawOnReserve() bool {
	info, err := os.Stat(s.path(reserveFile))
	return err == nil && info.Size() > 0 && os.Truncate(s.path(reserveFile), max(0, info.Size()-reserveStep)) == nil
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }
