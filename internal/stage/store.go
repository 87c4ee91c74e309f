package stage

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/tools"
)

// The errors that package staged documents.
var (
	ErrUnavailable = errors.New("changes cannot be staged here")
	ErrNotFound    = errors.New("there is no such stage")
	ErrBusy        = errors.New("the stage is in use; let the program that has it end first")
	ErrConflict    = errors.New("it was changed by something else meanwhile")
)

func conflict(name string) error { return fmt.Errorf("%q: %w", name, ErrConflict) }

// scratchPrefix marks a folder that is of no use once its process has ended.
const scratchPrefix = "tmp-"

const idLength = 12

func isID(name string) bool {
	return len(name) == idLength && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

func newID() string { return strings.ToLower(rand.Text()[:idLength]) }

// A Store is the folder that holds stages.
type Store struct {
	guard *tools.Guard
	dir   string
}

// Open returns the store in dir, having settled any apply that a crash cut short.
func Open(guard *tools.Guard, dir string) (*Store, error) {
	resolved, err := disk.Resolve(dir)
	if err != nil {
		return nil, err
	}
	dir = resolved.Path
	if guard == nil || !guard.Hides(dir) {
		return nil, fmt.Errorf("tools could reach the stages in %q; list that folder as hidden in the guard", dir)
	}
	s := &Store{guard, dir}
	names, err := s.names()
	for _, name := range names {
		err = errors.Join(err, s.cleanUp(name))
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// names returns the store's folders.
func (s *Store) names() ([]string, error) {
	if !supported {
		return nil, nil
	}
	names, err := namesIn(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	isForeign := func(name string) bool { return !isID(strings.TrimPrefix(name, scratchPrefix)) }
	return slices.DeleteFunc(names, isForeign), err
}

// cleanUp deals with what a process that has died left in one folder.
func (s *Store) cleanUp(name string) error {
	dir := s.dir + "/" + name
	isAbandoned := func() bool { return strings.HasPrefix(name, scratchPrefix) || !exists(dir+manifestFile) }
	if phaseOf(dir) == idle && !isAbandoned() {
		return nil
	}
	unlock, err := lock(dir, false)
	if errors.Is(err, ErrBusy) || errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	if isApplying(dir) {
		if err := BetweenApplies(s, func() error { return nil }); err != nil {
			return err
		}
	}
	if isAbandoned() {
		_ = removeAll(dir) // it does no harm until the next try
	}
	return nil
}

// lock takes the lock of one of the store's folders.
func lock(dir string, wait bool) (unlock func(), err error) {
	unlock, err = disk.LockFolder(dir, wait)
	if errors.Is(err, disk.ErrLocked) {
		return nil, ErrBusy
	}
	return unlock, err
}

// exists takes what cannot be looked at to be there.
func exists(name string) bool {
	_, err := os.Lstat(name)
	return !errors.Is(err, fs.ErrNotExist)
}

// claim makes a folder of the store, and locks it.
func (s *Store) claim(name string) (unlock func(), err error) {
	dir := s.dir + "/" + name
	for range 8 { // until it is locked, another process can take it to be abandoned
		if err = os.MkdirAll(dir, 0o700); err != nil {
			break
		}
		if unlock, err = lock(dir, true); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return unlock, err
}

// New returns an empty stage, which is stored once it holds a change. Close it
// when the work is over.
func (s *Store) New() (*Stage, error) {
	if !supported {
		return nil, fmt.Errorf("%w: that needs Linux, and this is %s", ErrUnavailable, runtime.GOOS)
	}
	return s.newStage(newID()), nil
}

// List returns the stages, oldest first. If some cannot be read, it returns the
// others with the error.
func (s *Store) List() (stages []*Stage, err error) {
	names, err := s.names()
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !isID(name) }) {
		if stage, loadErr := s.load(name); loadErr == nil {
			stages = append(stages, stage)
		} else if !errors.Is(loadErr, ErrNotFound) {
			err = errors.Join(err, loadErr)
		}
	}
	slices.SortFunc(stages, func(a, b *Stage) int { return a.header.Created.Compare(b.header.Created) })
	return stages, err
}

// Get returns the stage with an id as it is now, or the newest if id is empty.
func (s *Store) Get(id string) (*Stage, error) {
	if id != "" {
		if !supported || !isID(id) {
			return nil, fmt.Errorf("%.64q: %w", id, ErrNotFound)
		}
		return s.load(id)
	}
	stages, err := s.List()
	switch {
	case err != nil:
		return nil, err // the newest may be the one that cannot be read
	case len(stages) == 0:
		return nil, fmt.Errorf("%w: nothing is staged", ErrNotFound)
	}
	return stages[len(stages)-1], nil
}
