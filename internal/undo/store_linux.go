package undo

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/writlet/writlet/internal/disk"
)

// No call's id has a dot.
const (
	sealedFolder  = "sealed.d"
	undoingFolder = "undoing.d"
	droppedFile   = "dropped.list"
	linksFile     = "links.list"
)

// A Store is the folder that holds what undo needs. Processes may share it. A nil Store records nothing.
type Store struct {
	dir    string
	log    func(event, text string) error
	limits limits

	mu         sync.Mutex // held with the folder's lock
	untilPrune struct{ calls, size int64 }

	// lost has, by id, what End is to return for a call that was sealed just before it came.
	lost sync.Map
	// recoveries has, by workspace, the last [recovery] that this Store made and has not yet told of.
	recoveries sync.Map
}

// Open returns the store in dir, which is made on first use. It settles an undo that was cut
// short. It tells log of each undo before it changes anything, and then how it ended.
func Open(dir string, log func(event, text string) error) (*Store, error) {
	place, err := disk.Resolve(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: place.Path, log: log, limits: defaultLimits}
	if !s.isUndoing() {
		return s, nil
	}
	return s, s.locked(func() error { return nil })
}

func (s *Store) path(names ...string) string { return filepath.Join(s.dir, filepath.Join(names...)) }

// locked runs f as the store's only user, recorders apart, with no undo half done.
func (s *Store) locked(f func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	unlock, err := disk.LockFolder(s.dir, true)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.recover(); err != nil {
		return err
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
	if !s.isUndoing() && len(s.dead()) == 0 {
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
	defer func() {
		if noted, ok := s.lost.LoadAndDelete(id); ok {
			lost = noted.([]string)
		}
	}()
	if info, _ := os.Lstat(s.path(id)); info == nil {
		return nil, nil // it made no change, or another call found it over and sealed it
	}
	// The lock of a recorder that was killed lasts until its process is gone.
	for deadline := time.Now().Add(grace); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if running, _ := isRunning(s.path(id)); !running {
			break
		}
	}
	return nil, s.locked(func() error { return s.seal(s.path(id), false) })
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
		_ = s.seal(dir, true) // an undo that needs the call says what is wrong with it
	}
}

// seal seals the call in dir, and moves it among the sealed ones.
func (s *Store) seal(dir string, died bool) error {
	j, err := readHeader(dir)
	if errors.Is(err, errEmpty) {
		// Another's recorder may be about to write it.
		if info, _ := os.Lstat(dir); died && (info == nil || time.Since(info.ModTime()) < time.Minute) {
			return nil
		}
		return forget(dir)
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
		return err
	}
	summary := j.summary()
	if summary.Paths == 0 {
		return forget(dir)
	}
	if len(summary.Lost) > 0 {
		s.lost.Store(j.ID, summary.Lost)
	}
	name := sealedName{time: j.sealed, size: j.size(), id: j.ID}
	if err := os.Rename(dir, s.path(sealedFolder, name.String())); err != nil {
		return err
	}
	step()
	return s.pruneIfDue(name.size)
}

// forget removes a call. The journal goes first, so that no call is ever found without its old files.
func forget(dir string) error {
	if err := os.Remove(filepath.Join(dir, journalFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	step()
	return os.RemoveAll(dir)
}
