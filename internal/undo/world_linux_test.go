package undo

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/testing/testenv"
)

// A world is a workspace and a store, with what the store has logged.
type world struct {
	t           testing.TB
	work, state string
	store       *Store
	logged      []string
}

func newWorld(t testing.TB, files map[string]string) *world {
	w := openWorld(t, tempDir(t), tempDir(t)+"/undo")
	testenv.Write(t, w.work, files)
	return w
}

func openWorld(t testing.TB, work, state string) *world {
	w := &world{t: t, work: work, state: state}
	w.reopen()
	return w
}

// reopen does what the next start of a host would.
func (w *world) reopen() {
	var err error
	w.store, err = Open(w.state, func(event, text string) error {
		w.logged = append(w.logged, event+" "+text)
		return nil
	})
	must(w.t, err)
}

// elsewhere returns a scratch folder on another file system than tempDir's.
func elsewhere(t testing.TB) string {
	var here, there unix.Stat_t
	if unix.Stat(os.TempDir(), &here) != nil || unix.Stat("/dev/shm", &there) != nil || here.Dev == there.Dev {
		testenv.Unavailable(t, "/dev/shm is not a second file system")
	}
	dir, err := os.MkdirTemp("/dev/shm", "undo-test-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

// A task is a running call, which makes changes as a supervisor does.
type task struct {
	*world
	*Recorder
	id    string
	ahead time.Duration // of the real clock
}

func (w *world) start(id string, tokens ...string) *task {
	return w.startCall(Call{ID: id, PartOf: id, Tokens: tokens, Workspace: w.work})
}

func (w *world) startCall(call Call) *task {
	folder, err := w.store.Folder()
	must(w.t, err)
	w.t.Cleanup(func() { closeRead(folder) })
	must(w.t, w.store.Begin())
	c := &task{world: w, id: call.ID, Recorder: NewRecorder(int(folder.Fd()), call, nil)}
	c.now = func() time.Time { return time.Now().Add(c.ahead) }
	return c
}

// run makes a whole call of the changes in a script. See task.try.
func (w *world) run(id, script string, tokens ...string) { w.start(id, tokens...).do(script).end() }

// byHand makes changes that nothing records.
func (w *world) byHand(script string) { (&task{world: w}).do(script) }

// setClock has the task's next change made so long ago, which lets it pause without waiting.
func (c *task) setClock(ago time.Duration) *task {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ahead = -ago
	return c
}

func (c *task) end() []string {
	must(c.t, c.Close())
	lost, err := c.world.store.End(c.id)
	must(c.t, err)
	return lost
}

func (c *task) do(script string) *task {
	c.t.Helper()
	for line := range strings.SplitSeq(script, ";") {
		words := append(strings.Fields(line), "")
		if err := c.try(words[0], words[1], words[2]); err != nil {
			c.t.Fatalf("%s: %v", line, err)
		}
	}
	return c
}

// try makes one change. Like a supervisor, it follows no symlink.
func (c *task) try(verb, name, arg string) error {
	at, to := c.work+"/"+name, c.work+"/"+arg
	record := func(op Op, do func() error) error {
		change := Change{Op: op, At: Name{Path: at}}
		if op == Link || op == Rename || op == Exchange {
			change.To.Path = to
		}
		return c.Record(do, change)
	}
	write := func(op Op, flags int) error {
		var f *os.File
		err := record(op, func() (err error) {
			f, err = openFile(at, flags|unix.O_WRONLY)
			return err
		})
		if err != nil {
			return err
		}
		_, err = f.WriteString(arg)
		return errors.Join(err, f.Close())
	}
	found, err := Name{Path: at}.look()
	if err != nil {
		return err
	}
	if found.isSymlink() && (verb == "chmod" || verb == "xattr") {
		return unix.ELOOP
	}
	switch verb {
	case "write":
		if found.exists() {
			return write(Truncate, unix.O_TRUNC)
		}
		return write(Create, unix.O_CREAT|unix.O_EXCL)
	case "append":
		return write(Write, unix.O_APPEND)
	case "replace":
		return record(Replace, func() error {
			draft := filepath.Dir(c.work) + "/draft"
			return errors.Join(os.WriteFile(draft, []byte(arg), 0o640), unix.Rename(draft, at))
		})
	case "mkdir":
		return record(Create, func() error { return unix.Mkdir(at, 0o750) })
	case "symlink":
		return record(Create, func() error { return unix.Symlink(arg, at) })
	case "mkfifo":
		return record(Create, func() error { return unix.Mkfifo(at, 0o640) })
	case "rm":
		return record(Remove, func() error { return os.Remove(at) })
	case "ln":
		return record(Link, func() error { return unix.Link(at, to) })
	case "mv":
		return record(Rename, func() error { return unix.Rename(at, to) })
	case "swap":
		return record(Exchange, func() error {
			return unix.Renameat2(unix.AT_FDCWD, at, unix.AT_FDCWD, to, unix.RENAME_EXCHANGE)
		})
	case "chmod":
		var mode uint32
		_, _ = fmt.Sscanf(arg, "%o", &mode)
		return record(SetMeta, func() error { return unix.Chmod(at, mode) })
	case "xattr":
		return record(SetMeta, func() error { return unix.Setxattr(at, "user.note", []byte(arg), 0) })
	case "touch":
		times := []unix.Timespec{{Sec: 1e9}, {Sec: 1e9}}
		return record(SetMeta, func() error {
			return unix.UtimesNanoAt(unix.AT_FDCWD, at, times, unix.AT_SYMLINK_NOFOLLOW)
		})
	}
	panic("no such verb: " + verb)
}

// A snapshot describes a tree, by other means than the package's.
type snapshot map[string]string

func (w *world) snapshot() snapshot {
	all, firstName := snapshot{}, map[uint64]string{}
	var visit func(name string)
	visit = func(name string) {
		path := w.work + "/" + name
		var st unix.Stat_t
		must(w.t, unix.Lstat(path, &st))
		text := fmt.Sprintf("%o %d:%d", st.Mode, st.Uid, st.Gid)
		format := st.Mode & unix.S_IFMT
		if format != unix.S_IFLNK && st.Mode&0o500 != 0o500 && os.Geteuid() != 0 {
			must(w.t, unix.Chmod(path, st.Mode&0o7777|0o500))
			defer func() { must(w.t, unix.Chmod(path, st.Mode&0o7777)) }()
		}
		note := make([]byte, 64)
		if n, err := unix.Lgetxattr(path, "user.note", note); err == nil {
			text += " note=" + string(note[:n])
		}
		switch format {
		case unix.S_IFDIR:
			entries, err := os.ReadDir(path)
			must(w.t, err)
			for _, e := range entries {
				visit(filepath.Join(name, e.Name()))
			}
		case unix.S_IFREG:
			data, err := os.ReadFile(path)
			must(w.t, err)
			text += fmt.Sprintf(" %q", data)
		case unix.S_IFLNK:
			target, err := os.Readlink(path)
			must(w.t, err)
			text += " -> " + target
		}
		if format != unix.S_IFDIR {
			if firstName[st.Ino] == "" {
				firstName[st.Ino] = name
			}
			text += fmt.Sprintf(" time=%d inode=%s", st.Mtim.Nano(), firstName[st.Ino])
		}
		all[name] = text
	}
	visit(".")
	return all
}

func (w *world) expect(when string, want snapshot) {
	w.t.Helper()
	got := w.snapshot()
	both := maps.Clone(got)
	maps.Copy(both, want)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if got[name] != want[name] {
			w.t.Errorf("%s, %s\n     is %s\n   want %s", when, name, got[name], want[name])
		}
	}
	if w.t.Failed() {
		w.t.FailNow()
	}
}

func (w *world) undo(sel Selection) Report {
	w.t.Helper()
	report, err := w.store.Undo(w.t.Context(), w.work, sel)
	must(w.t, err)
	return report
}

// refuses checks that an undo and its preview fail, and leave the tree as it is.
func (w *world) refuses(sel Selection, want error) {
	w.t.Helper()
	before := w.snapshot()
	if _, _, err := w.store.Preview(w.work, sel); !errors.Is(err, want) {
		w.t.Errorf("the preview gives %v, want %v", err, want)
	}
	if _, err := w.store.Undo(w.t.Context(), w.work, sel); !errors.Is(err, want) {
		w.t.Errorf("the undo gives %v, want %v", err, want)
	}
	w.expect("after a refusal", before)
}

func (w *world) ids() (ids []string) {
	calls, err := w.store.List(w.work, Selection{})
	must(w.t, err)
	for _, call := range calls {
		ids = append(ids, call.ID)
	}
	return ids
}

// openUp lets a scratch folder be removed.
func openUp(dir string) {
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, _ error) error {
		if d != nil && d.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
}
