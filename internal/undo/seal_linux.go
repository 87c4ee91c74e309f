package undo

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"
)

// grace is how long after its recorder's last sign of life a dead call may still have been writing.
const grace = heartbeat + clockStep

// from returns a call's events from a place in its journal on, with what its seal observed.
func (j *journal) from(index int) []*event {
	events := make([]*event, 0, len(j.events)+len(j.left))
	for i := range j.events {
		if j.events[i].index >= index {
			events = append(events, &j.events[i])
		}
	}
	for _, rec := range j.left {
		events = append(events, &event{record: rec, call: j})
	}
	return events
}

func (j *journal) tree() *tree { return replay(j.from(0), nil) }

// seal notes the state that a call has left. If it died, that may be a while ago.
func (j *journal) seal(died bool) error {
	if !j.doubtedHappened() {
		for _, e := range j.doubted {
			j.void[e.index] = true
		}
		j.dropVoid()
	}
	over := cmp.Or(j.closed, j.alive+int64(grace))
	var observed []record
	var r reader
	defer r.close()
	var needless []string
	for _, n := range j.tree().nodes {
		if !n.isPresent() || n.file == nil {
			continue
		}
		found, err := r.look(n, n.isChanged())
		left := record{kind: kindLeft, path: n.path(), state: found}
		switch {
		case errors.Is(err, fs.ErrPermission):
			left.kind = kindUnseen
		case err != nil:
			return &fs.PathError{Op: "stat", Path: left.path, Err: err}
		case died && !found.isDir() && !n.file.known.exists() && found.changed > over:
			left.kind = kindLate
		}
		for _, e := range n.idleEvents(found) {
			j.void[e.index] = true
			if e.kind == kindWrite && e.number != 0 {
				needless = append(needless, e.object())
			}
		}
		observed = append(observed, left)
	}
	// Any change by another call that was seen here began before this time.
	j.sealed = max(time.Now().UnixNano(), j.lastChange()+1)
	for _, left := range observed {
		left.time = j.sealed
		j.left = append(j.left, left)
	}
	j.dropVoid()
	if err := j.writeSeal(); err != nil {
		return err
	}
	for _, object := range needless {
		_ = os.Remove(object) // else it goes with the call
	}
	return nil
}

// doubtedHappened tells from the disk whether a change was made whose outcome was never written.
func (j *journal) doubtedHappened() bool {
	if len(j.doubted) == 0 {
		return true
	}
	isRemoval := func(e event) bool { return e.kind == kindRemove || e.kind == kindUnlink }
	e := j.doubted[len(j.doubted)-1]
	if i := slices.IndexFunc(j.doubted, isRemoval); i >= 0 {
		e = j.doubted[i]
	}
	at, _ := Name{Path: e.path}.look() // what cannot be looked at could not be changed
	switch e.kind {
	case kindCreate:
		return at.exists()
	case kindRemove, kindUnlink:
		return at.id != e.state.id
	case kindLink, kindRename:
		to, _ := Name{Path: e.other}.look()
		return to.id == e.state.id
	}
	return true // taking back a write that was not made does no harm
}

// idleEvents returns those of a node's events that turn out to have changed nothing: a file was
// opened for writing and not written to, or given the metadata that it had.
func (n *node) idleEvents(found state) (idle []*event) {
	f := n.file
	if f.made || found.id != f.old.id || found.modified != f.old.modified {
		return nil
	}
	if len(f.writes) > 0 && found.changed == f.old.changed && found.size == f.old.size {
		isSure := f.writes[0].time-f.old.changed > int64(clockStep)
		if isSure || f.copy == "" || startsWith(f.copy, n.path()) {
			idle = f.writes
		}
	}
	if len(f.metas) > 0 && f.metas[0].stretch == f.metas[len(f.metas)-1].stretch && len(idle) == len(f.writes) {
		if now, err := metaAt(n.path()); err == nil && sameMeta(now, f.old) {
			idle = slices.Concat(idle, f.metas)
		}
	}
	return idle
}

func sameMeta(a, b state) bool {
	return a.mode == b.mode && a.uid == b.uid && a.gid == b.gid && maps.Equal(a.xattrs, b.xattrs)
}

// size returns about how much space removing the call would free.
func (j *journal) size() int64 {
	const block = 4096
	total, seen := 3*block+int64(j.length)*128, map[int64]bool{}
	for _, e := range j.events {
		if e.number == 0 || seen[e.number] {
			continue
		}
		seen[e.number] = true
		size := e.state.size + block
		if e.kind == kindUnlink {
			size /= max(1, e.state.links) // each name has its share, since the store may come to hold them all
		}
		total += size
	}
	return total
}

func (j *journal) summary() Summary {
	s := Summary{
		ID: j.ID, Text: j.Summary, Workspace: j.Workspace, Time: time.Unix(0, j.lastChange()), Running: j.running,
	}
	if len(j.Tokens) > 0 {
		s.Token = j.Tokens[len(j.Tokens)-1]
	}
	paths := map[string]bool{}
	for _, n := range j.tree().changed() {
		if n.isOriginal() {
			paths[n.oldPath()] = true
		} else {
			paths[n.path()] = true
		}
		if n.isLost() {
			s.Lost = append(s.Lost, n.oldPath())
		}
	}
	s.Paths = len(paths)
	return s
}
