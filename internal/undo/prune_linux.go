package undo

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"
)

// limits say when calls go, oldest first. The newest stays until it is old.
type limits struct {
	age   time.Duration
	calls int
	// size yields for calls younger than fresh, so that a large deletion outlasts the next small
	// change. But the store never takes more than a quarter of the space that is free or its own.
	size  int64
	fresh time.Duration
}

var defaultLimits = limits{age: 7 * 24 * time.Hour, calls: 5000, size: 10 << 30, fresh: time.Hour}

const (
	// A process prunes after its first call, and then after so many calls or bytes.
	pruneCalls = 100
	pruneSize  = 64 << 20
	// maxDropped bounds the list of the tokens that have lost a call to pruning.
	maxDropped = 1000
)

// A sealedName is that of a sealed call's folder. It has all that pruning needs.
type sealedName struct {
	time, size int64
	id         string
}

func (n sealedName) String() string { return fmt.Sprintf("%d.%d.%s", n.time, n.size, n.id) }

// sealedNames returns the sealed calls, oldest first.
func (s *Store) sealedNames() (names []sealedName, err error) {
	entries, err := os.ReadDir(s.path(sealedFolder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		var n sealedName
		if _, err := fmt.Sscanf(entry.Name(), "%d.%d.%s", &n.time, &n.size, &n.id); err == nil {
			names = append(names, n)
		}
	}
	slices.SortFunc(names, func(a, b sealedName) int { return cmp.Compare(a.time, b.time) })
	return names, err
}

// pruneIfDue is called with the size of each call that is sealed.
func (s *Store) pruneIfDue(size int64) error {
	s.untilPrune.calls--
	s.untilPrune.size -= size
	if s.untilPrune.calls > 0 && s.untilPrune.size > 0 {
		return nil
	}
	s.untilPrune.calls, s.untilPrune.size = pruneCalls, pruneSize
	return s.prune(time.Now())
}

func (s *Store) prune(now time.Time) error {
	names, err := s.sealedNames()
	if err != nil {
		return err
	}
	folder, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	defer closeRead(folder)
	var total int64
	for _, n := range names {
		total += n.size
	}
	share := (freeSpace(int(folder.Fd())) + total) / 4
	count := 0
	for _, n := range names {
		age, left := now.Sub(time.Unix(0, n.time)), len(names)-count
		isOver := left > s.limits.calls || total > share || total > s.limits.size && age > s.limits.fresh
		if age <= s.limits.age && (!isOver || left == 1) {
			break
		}
		total -= n.size
		count++
	}
	if count == 0 {
		return nil
	}
	// On a full disk the list cannot be written, and the calls must go all the more.
	err = s.noteDropped(names[:count])
	for _, n := range names[:count] {
		err = errors.Join(err, forget(s.path(sealedFolder, n.String())))
	}
	return err
}

// noteDropped lets an undo by token or by time say that it did not have all of the calls.
func (s *Store) noteDropped(names []sealedName) error {
	dropped, _ := readRecords(s.path(droppedFile)) // if it is absent or damaged, it starts afresh
	for _, n := range names {
		j, err := readHeader(s.path(sealedFolder, n.String()))
		if err != nil {
			continue
		}
		for _, token := range j.Tasks {
			isSame := func(r record) bool { return r.other == token && r.path == j.Workspace }
			dropped = slices.DeleteFunc(dropped, isSame)
			dropped = append(dropped, record{kind: kindDropped, time: n.time, path: j.Workspace, other: token})
		}
	}
	return replaceFile(s.path(droppedFile), encode([]byte(firstLine), dropped[max(0, len(dropped)-maxDropped):]))
}
