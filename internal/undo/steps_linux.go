package undo

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
)

const stepsFile = "steps"

// steps is a stack, in a file, of what must still be done to leave the files wholly as they were
// before an undo, or wholly undone. Only its top can be half done.
type steps struct {
	store   *Store
	file    *os.File
	records []record
	length  int64
}

func (s *Store) isUndoing() bool {
	_, err := os.Lstat(s.path(undoingFolder))
	return err == nil // if the store cannot be looked at, its first use says so
}

// writeSteps replaces the stack in one step.
func (s *Store) writeSteps(records ...record) error {
	return replaceFile(s.path(undoingFolder, stepsFile), encode([]byte(firstLine), records))
}

func (s *Store) openSteps() (*steps, error) {
	name := s.path(undoingFolder, stepsFile)
	records, err := readRecords(name)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 || records[0].kind != kindUndo && records[0].kind != kindCommit {
		return nil, errDamaged
	}
	file, err := os.OpenFile(name, os.O_WRONLY, 0)
	return &steps{s, file, records, int64(len(encode([]byte(firstLine), records)))}, err
}

func (s *steps) push(rec record) error {
	defer step()
	n, err := s.file.WriteAt(rec.appendTo(nil), s.length)
	if err == nil {
		s.records, s.length = append(s.records, rec), s.length+int64(n)
	}
	return err
}

func (s *steps) pop() error {
	defer step()
	top := len(s.records) - 1
	s.length -= int64(len(s.records[top].appendTo(nil)))
	s.records = s.records[:top]
	return s.file.Truncate(s.length)
}

// backup returns where the content is that a kindOverwrite replaces.
func (s *steps) backup(rec record) string { return s.store.path(undoingFolder, objectName(rec.number)) }

// unwind empties the stack, and logs under event how the undo ended. The notes name what it had to leave.
func (s *Store) unwind(event string) (isDone bool, notes []string, err error) {
	stack, err := s.openSteps()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil, os.RemoveAll(s.path(undoingFolder))
	}
	if err == nil {
		isDone = stack.records[0].kind == kindCommit
		notes, err = stack.run()
		err = errors.Join(err, stack.file.Close())
	}
	if err != nil {
		return isDone, notes, fmt.Errorf("an undo was cut short and cannot be settled: %w; "+
			"mend that, or remove %s to leave the files as they are", err, s.path(undoingFolder))
	}
	outcome := "not undone"
	if isDone {
		outcome = "undone"
	}
	const perNote = 50 // the log cuts a text at 4,096 bytes, and blame needs every id
	unsaid := notes
	for calls := range slices.Chunk(strings.Split(stack.records[0].other, ", "), perNote) {
		text := strings.Join(slices.Concat([]string{outcome + ": " + strings.Join(calls, ", ")}, unsaid), "; ")
		if err := s.log(event, text); err != nil {
			return isDone, notes, fmt.Errorf("the changes were %s, but that could not be logged: %w", outcome, err)
		}
		unsaid = nil
	}
	step()
	return isDone, notes, os.RemoveAll(s.path(undoingFolder))
}

func (s *steps) run() (notes []string, err error) {
	var undone *undone
	for {
		rec := s.records[len(s.records)-1]
		switch rec.kind {
		case kindUndo, kindCommit, kindPutBack:
			return notes, nil
		case kindForget:
			err = forget(s.store.path(rec.path))
		case kindReseal:
			if undone == nil {
				undone = newUndone(s.records)
			}
			err = reseal(s.store.path(rec.path), int(rec.number), int(rec.state.size), undone)
		case kindDelete, kindFinish:
			// The undo stands, whatever becomes of these.
			if err := clearUp(rec); err != nil {
				notes = append(notes, fmt.Sprintf("%q was left as it is: %v", rec.path, err))
			}
		default:
			err = s.reverse(rec)
			if errors.Is(err, ErrConflict) || errors.Is(err, fs.ErrExist) || isAbsent(err) {
				notes = append(notes, fmt.Sprintf("%q was left as it is: %v", leftAt(rec), ErrConflict))
				err = nil
			}
		}
		step()
		if err != nil {
			return notes, fmt.Errorf("%q: %w", rec.path, err)
		}
		if err := s.pop(); err != nil {
			return notes, err
		}
	}
}

// leftAt returns where a step that is not reversed leaves its file.
func leftAt(rec record) string {
	if rec.kind == kindMove {
		return rec.other
	}
	return rec.path
}

func clearUp(rec record) error {
	if rec.kind == kindFinish {
		return setMeta(rec.path, rec.state)
	}
	found, err := Name{Path: rec.path}.look()
	switch {
	case err != nil || !found.exists():
		return err
	// Under another name, the undo itself may have rewritten it.
	case !found.isUntouched(rec.state) && (found.id != rec.state.id || found.links == 1):
		return ErrConflict
	}
	return disk.Host{}.Remove(rec.path, found.isDir())
}

// reverse takes back a step, which may have been taken in part or not at all. It fails with
// ErrConflict where that would lose what someone has done since.
func (s *steps) reverse(rec record) error {
	found, err := Name{Path: leftAt(rec)}.look()
	if err != nil || !found.exists() {
		return err
	}
	switch rec.kind {
	case kindMove:
		return disk.Host{}.Rename(rec.other, rec.path)
	case kindRelink:
		if !found.isUntouched(rec.state) {
			return ErrConflict
		}
		return disk.Host{}.Remove(rec.path, false)
	case kindMake:
		isSame := found.format() == rec.state.format() && found.target == rec.state.target
		if !isSame || found.isFile() && !startsWith(rec.other, rec.path) {
			return ErrConflict
		}
		return disk.Host{}.Remove(rec.path, found.isDir())
	case kindOverwrite:
		backup := s.backup(rec)
		isBackupsStart := startsWith(backup, rec.path)
		if !isBackupsStart && !startsWith(rec.other, rec.path) {
			return ErrConflict
		}
		if !isBackupsStart || found.size != rec.state.size {
			if err := fill(rec.path, unix.O_TRUNC, backup); err != nil {
				return err
			}
		}
		found.modified = rec.state.modified
		return resetMeta(rec.path, found)
	case kindSetMeta:
		if found.modified != rec.number {
			rec.state.modified = found.modified // the time was never set, or someone has written since
		}
		return resetMeta(rec.path, rec.state)
	}
	return errDamaged
}

// resetMeta is setMeta for a reversal: what is refused now was not done in the first place.
func resetMeta(path string, want state) error {
	if err := setMeta(path, want); !isRefusal(err) {
		return err
	}
	return nil
}
