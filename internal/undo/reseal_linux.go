package undo

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"time"
)

// undone says from what time on an undo took back the changes to each path and inode.
type undone struct {
	paths  map[string]int64
	inodes map[identity]int64
}

func newUndone(steps []record) *undone {
	u := &undone{map[string]int64{}, map[identity]int64{}}
	for _, rec := range steps {
		if rec.kind != kindPutBack {
			continue
		}
		if since, ok := u.paths[rec.path]; !ok || rec.time < since {
			u.paths[rec.path] = rec.time
		}
		if rec.state.id != (identity{}) {
			u.inodes[rec.state.id] = rec.time
		}
	}
	return u
}

// covers reports whether what was seen of an inode at a path, at some time, may have been undone.
func (u *undone) covers(name string, id identity, at int64) bool {
	for ; name != "/"; name = path.Dir(name) {
		if since, ok := u.paths[name]; ok && since <= at {
			return true
		}
	}
	since, ok := u.inodes[id]
	return ok && since <= at
}

// reseal brings the seal of the call in dir up to date after an undo. That took back the call's
// own records from start up to end, or changes by other calls that its seal may have seen.
func reseal(dir string, start, end int, u *undone) error {
	j, err := readHeader(dir)
	if errors.Is(err, errEmpty) {
		return forget(dir)
	}
	if err == nil {
		err = j.load()
	}
	if err != nil {
		return err
	}
	for _, e := range j.events {
		if start <= e.index && e.index < end {
			j.void[e.index] = true
			if e.kind == kindUnlink {
				_ = os.Remove(e.object()) // else the restored file has a link too many until the call goes
			}
		}
	}
	j.dropVoid()
	isStale, isCurrent := map[string]bool{}, map[string]bool{}
	j.left = slices.DeleteFunc(j.left, func(rec record) bool {
		if u.covers(rec.path, rec.state.id, rec.time) {
			isStale[rec.path] = true
			return true
		}
		isCurrent[rec.path] = isCurrent[rec.path] || rec.kind != kindRestored
		return false
	})
	t := j.tree()
	if j.sealed != 0 && len(t.changed()) == 0 {
		return forget(dir)
	}
	var r reader
	defer r.close()
	now := max(time.Now().UnixNano(), j.lastChange()+1)
	for _, n := range t.nodes {
		if !n.isPresent() || n.file == nil {
			continue
		}
		name := n.path()
		if isCurrent[name] || !isStale[name] && !u.covers(name, identity{}, math.MaxInt64) {
			continue
		}
		found, err := r.look(n, j.sealed != 0)
		rec := record{kind: kindRestored, time: now, path: name, state: found}
		j.left = append(j.left, rec)
		switch {
		case j.sealed == 0:
			continue
		case errors.Is(err, fs.ErrPermission):
			rec.kind = kindUnseen
		case err != nil, found.isFile() && found.modified > j.sealed:
			rec.kind = kindLate
		default:
			rec.kind = kindLeft
		}
		j.left = append(j.left, rec)
	}
	return j.writeSeal()
}
