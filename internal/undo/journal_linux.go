package undo

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

const sealFile = "seal"

// errEmpty means that a call's recorder has not written its first change, or never did.
var errEmpty = errors.New("its journal is empty")

// A journal is a call as the store has it.
type journal struct {
	Call
	dir    string
	listed int64 // the time in its name, if it is among the sealed
	// later has, by a task's first link, those that took its place. All calls share it.
	later map[string][]string

	// These are set by load.
	length  int     // in records
	events  []event // those that count, in order
	doubted []event // a last change with no outcome, which is among them
	void    map[int]bool
	left    []record // the seal's observations
	sealed  int64    // or 0
	alive   int64    // when its recorder last was
	closed  int64    // when its recorder was closed, or 0
	running bool
}

// An event is a record of a call. A kindCreate has the state of what it made, if that is known.
type event struct {
	record
	call    *journal
	index   int // in the journal
	stretch int // the index of its kindStretch
}

func (e *event) object() string {
	if e.number == 0 {
		return ""
	}
	return filepath.Join(e.call.dir, objectName(e.number))
}

func unreadable(dir string, err error) error {
	if errors.Is(err, errDamaged) {
		return fmt.Errorf("the call in %q cannot be undone: %w; remove that folder to go on", dir, err)
	}
	return fmt.Errorf("reading the call in %q: %w", dir, err)
}

// readHeader reads no more of a call than who made it.
func readHeader(dir string) (*journal, error) {
	f, err := os.Open(filepath.Join(dir, journalFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errEmpty
	} else if err != nil {
		return nil, err
	}
	defer closeRead(f)
	data, err := io.ReadAll(io.LimitReader(f, int64(len(firstLine)+frameSize)))
	if err == nil && len(data) == len(firstLine)+frameSize {
		var body []byte
		body, err = io.ReadAll(io.LimitReader(f, int64(binary.LittleEndian.Uint32(data[len(firstLine):]))))
		data = append(data, body...)
	}
	if err != nil {
		return nil, err
	}
	records, err := parse(data)
	if err != nil {
		return nil, unreadable(dir, err)
	}
	if len(records) == 0 {
		return nil, errEmpty
	}
	j := &journal{dir: dir}
	if records[0].kind != kindCall || json.Unmarshal([]byte(records[0].other), &j.Call) != nil {
		return nil, unreadable(dir, errDamaged)
	}
	j.Workspace = records[0].path
	if len(j.Tasks) != len(j.Tokens) { // an earlier version kept none
		j.Tasks = j.Tokens
	}
	return j, nil
}

// isRunning reports whether a recorder has the call in dir, and when one last had.
func isRunning(dir string) (running bool, alive int64) {
	f, err := os.Open(filepath.Join(dir, journalFile))
	if err != nil {
		return false, 0
	}
	defer closeRead(f)
	running = unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
	if info, err := f.Stat(); err == nil {
		alive = info.ModTime().UnixNano()
	}
	return running, alive
}

func readRecords(name string) ([]record, error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return parse(data)
}

// load reads the rest of the call, unless it has.
func (j *journal) load() error {
	if j.void != nil {
		return nil
	}
	j.running, j.alive = isRunning(j.dir)
	seal, err := readRecords(filepath.Join(j.dir, sealFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return unreadable(j.dir, err)
	}
	records, err := readRecords(filepath.Join(j.dir, journalFile))
	if err == nil {
		err = j.take(records, seal)
	}
	if err != nil {
		return unreadable(j.dir, err)
	}
	return nil
}

// take works out from a journal and its seal which changes count.
func (j *journal) take(records, seal []record) error {
	void := map[int]bool{}
	for _, rec := range seal {
		switch {
		case rec.kind == kindSealed:
			j.sealed, j.running = rec.time, false
		case rec.kind == kindVoid:
			void[int(rec.number)] = true
		case isObservation(rec.kind) && isPath(rec.path):
			j.left = append(j.left, rec)
		default:
			return errDamaged
		}
	}
	var change []event
	stretch, unmade := 0, 0 // unmade is where in change to look for the next kindCreate
	for i, rec := range records {
		e := event{record: rec, call: j, index: i, stretch: stretch}
		switch rec.kind {
		case kindCall:
		case kindStretch:
			stretch = i
		case kindCreate, kindWrite, kindMeta, kindRemove, kindUnlink, kindLink, kindRename:
			isPair := rec.kind == kindLink || rec.kind == kindRename
			if !isPath(rec.path) || isPair && !isPath(rec.other) {
				return errDamaged
			}
			change = append(change, e)
		case kindMade:
			next := slices.IndexFunc(change[unmade:], func(e event) bool { return e.kind == kindCreate })
			if next < 0 {
				return errDamaged
			}
			change[unmade+next].state = rec.state
			unmade += next + 1
		case kindDone:
			j.events = append(j.events, change...)
			change, unmade = change[:0], 0
		case kindFailed:
			change, unmade = change[:0], 0
		case kindClosed:
			j.closed = rec.time
		case kindSettled:
			j.events = append(j.events, e)
		default:
			return errDamaged
		}
	}
	j.length, j.void, j.doubted = len(records), void, change
	j.events = append(j.events, change...)
	j.dropVoid()
	return nil
}

func isObservation(k kind) bool {
	return k == kindLeft || k == kindRestored || k == kindUnseen || k == kindLate
}

func isPath(name string) bool {
	return filepath.IsAbs(name) && filepath.Clean(name) == name && name != "/"
}

func (j *journal) dropVoid() {
	j.events = slices.DeleteFunc(j.events, func(e event) bool { return j.void[e.index] })
}

// lastChange returns the time of the last change that counts, or 0.
func (j *journal) lastChange() int64 {
	for _, e := range slices.Backward(j.events) {
		if e.kind != kindSettled {
			return e.time
		}
	}
	return 0
}

// writeSeal replaces the call's seal in one step.
func (j *journal) writeSeal() error {
	data := []byte(firstLine)
	if j.sealed != 0 {
		data = encode(data, []record{{kind: kindSealed, time: j.sealed}})
	}
	for index := range j.length {
		if j.void[index] {
			data = encode(data, []record{{kind: kindVoid, number: int64(index)}})
		}
	}
	return replaceFile(filepath.Join(j.dir, sealFile), encode(data, j.left))
}

// replaceFile gives a file of the store new content in one step.
func replaceFile(name string, data []byte) error {
	if err := os.WriteFile(name+".next", data, 0o600); err != nil {
		return err
	}
	step()
	defer step()
	return os.Rename(name+".next", name)
}
