package undo

import (
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
)

// These bound the time and space that copies take. Links and reflinks take neither.
const (
	// maxOpened is for a file that is only opened for writing, as databases are by every reader.
	maxOpened = 64 << 20
	// maxCopies is for all of one call's.
	maxCopies = 1 << 30
	// minFree is left on the store's file system, for the journal and the log.
	minFree = 64 << 20
)

// clockStep is the coarsest step of a file system's times. A file that had been changed more
// recently than that may change again and keep its times.
const clockStep = 2 * time.Second

// copied is the last copy of a file.
type copied struct {
	object  int64
	at      int64 // when it was made
	changed int64 // the file's time of change, then
}

// prepare keeps what the changes would lose, and returns their records. It makes a Create
// of each change that fills a placeholder.
func (r *Recorder) prepare(changes []Change) ([]record, error) {
	records := make([]record, 0, len(changes))
	for i, c := range changes {
		old, err := c.At.look()
		if err != nil {
			return nil, err
		}
		if old.isPlaceholder() && !r.made[old.id] {
			switch c.Op {
			case Remove:
				continue
			case Write, Truncate, SetMeta, Replace:
				old, c.Op, changes[i].Op = state{}, Create, Create
			}
		}
		var other state
		if c.Op == Link || c.Op == Rename || c.Op == Exchange {
			if other, err = c.To.look(); err != nil {
				return nil, err
			}
		}
		switch {
		case !old.exists() && c.Op != Create && c.Op != Replace, !other.exists() && c.Op == Exchange:
			return nil, unix.ENOENT
		case old.exists() && c.Op == Create, other.exists() && c.Op == Link:
			return nil, unix.EEXIST
		case old.exists() && old.id == other.id && (c.At.Path == c.To.Path || old.links > 1 && !old.isDir()):
			continue // the kernel does nothing for two names of one file
		}
		rec := record{path: c.At.Path, other: c.To.Path, state: old}
		switch c.Op {
		case Create, Replace:
			if old.exists() {
				records = append(records, r.removal(c.At, old))
			}
			rec = record{kind: kindCreate, path: c.At.Path}
		case Link:
			// Once the new name is gone, a descriptor of it can change the file with no record.
			if old.isFile() && !r.made[old.id] {
				meta := record{kind: kindMeta, path: c.At.Path, state: old}
				r.readXattrs(c.At, &meta.state)
				records = append(records, meta)
			}
			rec.kind = kindLink
		case Write, Truncate:
			if !old.isFile() {
				continue
			}
			rec.kind = kindWrite
			rec.number = r.copy(c.At, &rec.state, c.Op == Write)
		case SetMeta:
			rec.kind = kindMeta
			r.readXattrs(c.At, &rec.state)
		case Remove:
			rec = r.removal(c.At, old)
		case Rename:
			// Where case does not count, a name can be found under its new spelling.
			if other.exists() && other.id != old.id && !other.isPlaceholder() {
				records = append(records, r.removal(c.To, other))
			}
			rec.kind = kindRename
		case Exchange:
			// It is kept as three renames, by way of a name that no file can have.
			spare := c.At.Path + "\x00"
			records = append(records,
				record{kind: kindRename, path: c.At.Path, other: spare, state: old},
				record{kind: kindRename, path: c.To.Path, other: c.At.Path, state: other})
			rec.kind, rec.path = kindRename, spare
		default:
			return nil, unix.EINVAL
		}
		records = append(records, rec)
	}
	return records, nil
}

// removal keeps what is about to lose its name.
func (r *Recorder) removal(at Name, old state) record {
	rec := record{kind: kindRemove, path: at.Path, state: old}
	switch {
	case r.made[old.id]:
		if old.links == 1 || old.isDir() {
			delete(r.made, old.id)
		}
	case (old.isFile() || old.links > 1 && !old.isDir()) && r.link(at, old):
		rec.kind, rec.number = kindUnlink, r.objects
		r.readXattrs(at, &rec.state) // a descriptor can still change those of what is kept
	case !old.isFile():
		r.readXattrs(at, &rec.state)
	default:
		rec.number = r.copy(at, &rec.state, false)
		delete(r.copies, old.id) // the inode's number may come again
	}
	return rec
}

func (r *Recorder) readXattrs(at Name, s *state) {
	if r.made[s.id] {
		return
	}
	_ = at.use(func(e disk.Entry) error { // if the folder has gone, so will the change fail
		s.xattrs = xattrsAt(e, *s)
		return nil
	})
}

func objectName(number int64) string { return strconv.FormatInt(number, 10) }

// link tries to make the file itself the next object.
func (r *Recorder) link(at Name, old state) bool {
	object := disk.Entry{Dir: r.folder, Name: objectName(r.objects + 1)}
	if source, ok := r.fromRoot(at.Path); ok {
		at.Entry = source
	}
	if at.use(func(e disk.Entry) error { return unix.Linkat(e.Dir, e.Name, object.Dir, object.Name, 0) }) != nil {
		return false
	}
	r.objects++
	step()
	// The way from a root may have been changed by another command.
	if linked, err := stat(object); err != nil || linked.id != old.id {
		r.discard(r.objects)
		return false
	}
	return true
}

// fromRoot returns the way to name from the nearest root above it.
func (r *Recorder) fromRoot(name string) (disk.Entry, bool) {
	for dir := name; len(r.roots) > 0 && len(dir) > 1; {
		dir = path.Dir(dir)
		if fd, ok := r.roots[dir]; ok {
			return disk.Entry{Dir: fd, Name: strings.TrimPrefix(name[len(dir):], "/")}, true
		}
	}
	return disk.Entry{}, false
}

// copy returns the number of an object with the content that the file had before this stretch
// first wrote to it, or 0. It adds the file's attributes to old.
func (r *Recorder) copy(at Name, old *state, onlyOpened bool) int64 {
	if r.made[old.id] {
		return 0
	}
	last, found := r.copies[old.id]
	if found && last.at >= r.stretch {
		return last.object
	}
	limit := r.room
	if onlyOpened {
		limit = min(limit, maxOpened)
	}
	err := at.use(func(e disk.Entry) error {
		source, err := open(e, unix.O_RDONLY)
		if err != nil {
			return err
		}
		defer closeRead(source)
		old.xattrs = xattrsOf(int(source.Fd()))
		if found && last.changed == old.changed && last.at-last.changed > int64(clockStep) {
			return nil
		}
		last.object, err = r.newCopy(source, old.size, limit)
		return err
	})
	if err != nil {
		return 0
	}
	r.copies[old.id] = copied{object: last.object, at: r.last, changed: old.changed}
	return last.object
}

func (r *Recorder) newCopy(source *os.File, size, limit int64) (object int64, err error) {
	r.objects++
	target, err := open(disk.Entry{Dir: r.folder, Name: objectName(r.objects)}, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY)
	if err != nil {
		return 0, err
	}
	step()
	taken, err := copyFile(target, source, size, limit)
	if err := errors.Join(err, target.Chmod(0o600), target.Close()); err != nil {
		r.discard(r.objects)
		return 0, err
	}
	step()
	r.room -= taken
	return r.objects, nil
}

// copyFile fills an empty file by a reflink, or else by copying if size is within limit.
// It returns how much space that took.
func copyFile(target, source *os.File, size, limit int64) (int64, error) {
	if unix.IoctlFileClone(int(target.Fd()), int(source.Fd())) == nil {
		return 0, nil
	}
	if size > limit || size > 1<<20 && size > freeSpace(int(target.Fd()))-minFree {
		return 0, unix.ENOSPC
	}
	return io.Copy(target, io.LimitReader(source, size))
}

// freeSpace returns how many bytes a file system has room for, or very many if it does not say.
func freeSpace(fd int) int64 {
	var st unix.Statfs_t
	if unix.Fstatfs(fd, &st) != nil || st.Blocks == 0 {
		return 1 << 62
	}
	return int64(st.Bavail) * int64(st.Bsize) //nolint:unconvert // Bsize is narrower on some systems
}

// abandon drops what was kept for a change that was not made.
func (r *Recorder) abandon(records []record, firstObject int64) {
	for _, rec := range records {
		if r.copies[rec.state.id].at == r.last {
			delete(r.copies, rec.state.id)
		}
	}
	r.discard(firstObject)
}

// discard removes the objects from first on, which no change that was made needs.
func (r *Recorder) discard(first int64) {
	if first > r.objects {
		return
	}
	for number := first; number <= r.objects; number++ {
		_ = unix.Unlinkat(r.folder, objectName(number), 0) // else it goes with the call
	}
	maps.DeleteFunc(r.copies, func(_ identity, c copied) bool { return c.object >= first })
}
