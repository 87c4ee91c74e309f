package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// end judges what appeared during r, of which no process may be left.
func (p *protector) end(r *run) (Exit, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.update()
	delete(p.runs, r)
	r.poll.Stop()
	for _, name := range slices.Sorted(maps.Keys(p.fresh)) {
		err = errors.Join(err, p.judge(name, r))
	}
	slices.Sort(r.exit.Restored)
	r.exit.Restored = slices.Compact(r.exit.Restored)
	r.exit.Changed = slices.Sorted(maps.Keys(r.changed))
	if len(r.exit.Quarantined) > 0 {
		err = errors.Join(err, p.update()) // so that nothing takes their return for a save
	}
	return r.exit, err
}

func (p *protector) judge(name string, r *run) error {
	a := p.fresh[name]
	if a.held && r.clock > a.clock && p.hasSuspect(a) {
		return nil // r could not touch it
	}
	if p.isInert(name) {
		if len(p.runs) == 0 {
			delete(p.fresh, name)
			p.dirty = true
		}
		return nil
	}
	suspects.add(name)
	moved, err := p.quarantine(name)
	if moved.MovedTo != "" {
		r.exit.Quarantined = append(r.exit.Quarantined, moved)
	}
	return err
}

func (p *protector) hasSuspect(a *arrival) bool {
	for r := range p.runs {
		if r.clock <= a.clock {
			return true
		}
	}
	return false
}

// quarantine moves name to a new folder of the quarantine, where it keeps its
// whole path.
func (p *protector) quarantine(name string) (Quarantined, error) {
	id := time.Now().UTC().Format("20060102T150405Z-") + rand.Text()[:8]
	q := Quarantined{Path: name, MovedTo: path.Join(p.plan.Quarantine, id, name)}
	if len(q.MovedTo) > maxFolderPath {
		q.MovedTo = path.Join(p.plan.Quarantine, id, path.Base(name))
	}
	// The supervisor can move it whatever modes the command left on its folders.
	movedTo, err := p.supervisor.quarantine(q)
	if errors.Is(err, ErrStale) {
		movedTo, err = moveAway(q)
	}
	if isGone(err) {
		return Quarantined{}, nil // another space has dealt with it
	}
	if err != nil {
		return Quarantined{}, fmt.Errorf("%s appeared while the command ran and could not be quarantined; inspect it before anything uses it: %w", name, err)
	}
	return Quarantined{name, movedTo}, nil
}

// moveAway first renames q.Path where it is, to a name that nothing obeys, and
// then tries to take it further. It returns where it ended up.
func moveAway(q Quarantined) (movedTo string, err error) {
	parent, base := path.Split(q.Path)
	dir, err := openExact(unix.AT_FDCWD, parent, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return "", err
	}
	defer closeFDs(dir)
	harmless := ".writlet-quarantined-" + rand.Text()
	if err := unix.Renameat(dir, base, dir, harmless); err != nil {
		return "", err
	}
	err = os.MkdirAll(path.Dir(q.MovedTo), 0o700)
	if err == nil {
		err = unix.Renameat(dir, harmless, unix.AT_FDCWD, q.MovedTo)
	}
	if errors.Is(err, unix.EXDEV) {
		err = moveAcross(fdPath(dir), harmless, q.MovedTo)
	}
	if err != nil {
		q.MovedTo = parent + harmless
	}
	return q.MovedTo, nil
}

// moveAcross moves name, in dir, to another file system.
func moveAcross(dir, name, to string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	if err := copyEntry(root, name, to); err != nil {
		return errors.Join(err, os.RemoveAll(to))
	}
	return root.RemoveAll(name)
}

func copyEntry(root *os.Root, name, to string) error {
	if target, err := root.Readlink(name); err == nil {
		return os.Symlink(target, to)
	}
	from, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	switch info, err := from.Stat(); {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return copyFile(from, to, info.Mode().Perm())
	case !info.IsDir():
		return fs.ErrInvalid
	}
	names, err := from.Readdirnames(-1)
	err = errors.Join(err, os.Mkdir(to, 0o755))
	for _, entry := range names {
		if err == nil {
			err = copyEntry(root, name+"/"+entry, to+"/"+entry)
		}
	}
	return err
}

func copyFile(from io.Reader, to string, mode fs.FileMode) error {
	f, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, from)
	return errors.Join(err, f.Close())
}
