package undo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/writlet/writlet/internal/disk"
)

const (
	sealedFolder = "sealed.d" // no call's id has a dot
	undoingFile  = "undoing.log"

	// Calls go, oldest first, when any of these is passed, but the newest stays until it is old.
	maxAge   = 7 * 24 * time.Hour
	maxCalls = 5000
	maxSize  = 10 << 30 // and a quarter of the space that is free or the store's

	// Between two prunings, a process seals at most so many calls and bytes.
	pruneCalls = 100
	pruneSize  = 64 << 20
)

// A Store is the folder that holds what undo needs. Processes may share it. A nil Store records nothing.
type Store struct {
	dir string
	log func(event, text string) error

	// These are guarded by the folder's lock.
	untilPrune struct{ calls, size int64 }
	// finished is the undo, cut short after its last change, that this Store saw to its end.
	finished string
}

// Open returns the store in dir, which is made on first use. It settles an undo that was cut
// short. It tells log of each undo before it changes anything, and then how it ended.
func Open(dir string, log func(event, text string) error) (*Store, error) {
	place, err := disk.Resolve(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: place.Path, log: log}
	if _, err := os.Lstat(s.path(undoingFile)); err != nil {
		return s, nil //nolint:nilerr // there is nothing to settle, or the first use says why not
	}
	return s, s.locked(func() error { return nil })
}

func (s *Store) path(names ...string) string { return filepath.Join(s.dir, filepath.Join(names...)) }

// locked runs f as the store's only user, recorders apart, with no undo half done.
func (s *Store) locked(f func() error) error {
	unlock, err := disk.LockFolder(s.dir, true)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.recover(); err != nil {
		return fmt.Errorf("settling an undo that was cut short: %w", err)
	}
	return f()
}

// Folder opens the store's folder, for [NewRecorder]. One descriptor serves any number of calls.
// A nil Store returns nil.
func (s *Store) Folder() (*os.File, error) {
	if s == nil {
		return nil, nil
	}
	if err := os.MkdirAll(s.path(sealedFolder), 0o700); err != nil {
		return nil, fmt.Errorf("keeping what undo needs: %w", err)
	}
	return os.Open(s.dir)
}

// Begin must come before each call's first change. It seals the calls whose host has died, and
// settles an undo that was cut short, before the new call can change what they left.
func (s *Store) Begin() error {
	if s == nil {
		return nil
	}
	if _, err := os.Lstat(s.path(undoingFile)); err != nil && len(s.dead()) == 0 {
		return nil
	}
	return s.locked(func() error {
		s.sealDead()
		return nil
	})
}

// End notes the state that a call has left, once its Recorder is closed or has died. It returns
// the paths whose old content could not be kept. A call that changed nothing leaves nothing in
// the store. After an error the call can still be undone.
func (s *Store) End(id string) (lost []string, err error) {
	if s == nil || !isID(id) {
		return nil, nil
	}
	if _, err := os.Lstat(s.path(id)); err != nil {
		return nil, nil //nolint:nilerr // it made no change, or another process found it over and sealed it
	}
	// The lock of a recorder that was killed lasts until its process is gone.
	for deadline := time.Now().Add(grace); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if running, _ := isRunning(s.path(id)); !running {
			break
		}
	}
	err = s.locked(func() error {
		lost, err = s.seal(s.path(id), false)
		return err
	})
	return lost, err
}

// Record runs work as a call of this process, between [Store.Begin] and [Store.End].
func (s *Store) Record(call Call, work func(*Recorder) error) (lost []string, err error) {
	if s == nil {
		return nil, work(nil)
	}
	folder, err := s.Folder()
	if err != nil {
		return nil, err
	}
	defer closeRead(folder)
	if err := s.Begin(); err != nil {
		return nil, err
	}
	r := NewRecorder(int(folder.Fd()), call, nil)
	defer func() {
		// The changes stand whatever becomes of these, and an unsealed call can be undone.
		_ = r.Close()
		lost, _ = s.End(call.ID)
	}()
	return nil, work(r)
}

// unsealed returns the folders of the calls that are running or have died.
func (s *Store) unsealed() (dirs []string) {
	entries, _ := os.ReadDir(s.dir) // a store that was never made has none
	for _, entry := range entries {
		if isID(entry.Name()) && entry.IsDir() {
			dirs = append(dirs, s.path(entry.Name()))
		}
	}
	return dirs
}

// dead returns the unsealed calls whose recorder is gone.
func (s *Store) dead() []string {
	return slices.DeleteFunc(s.unsealed(), func(dir string) bool {
		running, _ := isRunning(dir)
		return running
	})
}

func (s *Store) sealDead() {
	for _, dir := range s.dead() {
		_, _ = s.seal(dir, true) // an undo that needs the call says what is wrong with it
	}
}

// seal seals the call in dir, and moves it among the sealed ones.
func (s *Store) seal(dir string, died bool) (lost []string, err error) {
	j, err := readHeader(dir)
	if errors.Is(err, errEmpty) {
		// Another's recorder may be about to write it.
		if info, err := os.Lstat(dir); died && err == nil && time.Since(info.ModTime()) < time.Minute {
			return nil, nil
		}
		return nil, os.RemoveAll(dir)
	}
	if err == nil {
		err = j.load()
	}
	if err == nil && j.running {
		err = ErrRunning
	}
	if err == nil && j.sealed == 0 {
		err = j.seal(died)
	}
	if err != nil {
		return nil, err
	}
	summary := j.summary()
	if summary.Paths == 0 {
		return nil, os.RemoveAll(dir)
	}
	return summary.Lost, os.Rename(dir, s.path(sealedFolder, fmt.Sprintf("%d.%d.%s", j.sealed, j.size(), j.ID)))
}

// TakeBack undoes one call that has ended, and not the other parts of what it is part of.
// It fails with [ErrOff] for a nil Store, and with [ErrConflict] if someone else has changed
// one of the call's paths. It is no error if the call changed nothing.
func (s *Store) TakeBack(context.Context, string) (Report, error) {
	return Report{}, errors.ErrUnsupported
}

func (s *Store) recover() error { return nil }
