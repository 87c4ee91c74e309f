package undo

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tempDir(t testing.TB) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return dir
}

func openDir(t testing.TB, dir string) int {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	return fd
}

func TestRecorderKeeps(t *testing.T) {
	store, work := tempDir(t), tempDir(t)
	r := NewRecorder(openDir(t, store), Call{ID: "a", Workspace: work}, map[string]int{work: openDir(t, work)})
	if names, _ := os.ReadDir(store); len(names) > 0 {
		t.Errorf("before any change, the store has %v", names)
	}
	write := func(op Op, name, text string) error {
		do := func() error { return os.WriteFile(work+name, []byte(text), 0o644) }
		return r.Record(do, Change{Op: op, At: Name{Path: work + name}})
	}
	remove := func(name string) error {
		return r.Record(func() error { return os.Remove(work + name) }, Change{Op: Remove, At: Name{Path: work + name}})
	}
	must(t, os.WriteFile(work+"/removed", []byte("one"), 0o644))
	must(t, os.WriteFile(work+"/written", []byte("two"), 0o644))
	removed, err := os.Stat(work + "/removed")
	must(t, err)

	must(t, remove("/removed"))
	must(t, write(Truncate, "/written", "new"))
	must(t, write(Truncate, "/written", "newer"))
	must(t, write(Create, "/made", "new"))
	must(t, write(Truncate, "/made", "newer"))
	must(t, remove("/made"))
	if err := write(Create, "/written", "lost"); !errors.Is(err, unix.EEXIST) {
		t.Errorf("making what exists: %v", err)
	}
	failing := func() error { return unix.EPERM }
	if err := r.Record(failing, Change{Op: Remove, At: Name{Path: work + "/written"}}); !errors.Is(err, unix.EPERM) {
		t.Errorf("a change that fails: %v", err)
	}
	must(t, r.Close())

	if kept, err := os.Stat(store + "/a/1"); err != nil || !os.SameFile(kept, removed) {
		t.Errorf("the removed file is not kept by a link: %v", err)
	}
	if text, _ := os.ReadFile(store + "/a/2"); string(text) != "two" {
		t.Errorf("the copy holds %q", text)
	}
	if names, _ := os.ReadDir(store + "/a"); len(names) != 3 {
		t.Errorf("the call has %v, want two objects and a journal", names)
	}
	data, err := os.ReadFile(store + "/a/journal")
	must(t, err)
	records, err := parse(data)
	must(t, err)
	var kinds []byte
	for _, rec := range records {
		if rec.kind != kindStretch {
			kinds = append(kinds, byte(rec.kind))
		}
	}
	if want := "HuDwDwDcMDwDrDuFE"; string(kinds) != want {
		t.Errorf("the journal has %s, want %s", kinds, want)
	}
}

func BenchmarkRemove(b *testing.B) {
	store, work := tempDir(b), tempDir(b)
	dir := openDir(b, work)
	recorded := NewRecorder(openDir(b, store), Call{ID: "a"}, map[string]int{work: dir})
	defer func() { must(b, recorded.Close()) }()
	for name, r := range map[string]*Recorder{"bare": nil, "recorded": recorded} {
		b.Run(name, func(b *testing.B) {
			for i := range int64(b.N) {
				must(b, os.WriteFile(work+"/"+objectName(i), []byte("text"), 0o644))
			}
			b.ResetTimer()
			for i := range int64(b.N) {
				at := Name{Path: work + "/" + objectName(i)}
				at.Entry.Dir, at.Entry.Name = dir, objectName(i)
				unlink := func() error { return unix.Unlinkat(dir, at.Entry.Name, 0) }
				must(b, r.Record(unlink, Change{Op: Remove, At: at}))
			}
		})
	}
}
