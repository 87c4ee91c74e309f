package toolset

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestWhatTheUserChangedIsNotOverwrittenOrDeleted(t *testing.T) {
	write := args{"path": "dir/f", "content": "task"}
	for name, look := range map[string]func(d *desk){
		"read":    func(d *desk) { d.says("read_file", args{"path": "dir/f", "limit": 1}) },
		"written": func(d *desk) { d.says("write_file", write) },
		"deleted": func(d *desk) { d.says("delete_file", args{"path": "dir/f"}) },
		"moved away": func(d *desk) {
			d.says("move_file", args{"source": "dir/f", "destination": "g"})
		},
		"found absent": func(d *desk) {
			must(d.t, os.Remove(filepath.Join(d.work, "dir/f")))
			d.fails("read_file", args{"path": "dir/f"})
		},
		"binary": func(d *desk) {
			testenv.Write(d.t, d.work, map[string]string{"dir/f": "\x00old"})
			d.says("read_file", args{"path": "dir/f"}, "binary")
		},
		"too large to edit": func(d *desk) {
			testenv.Write(d.t, d.work, map[string]string{"dir/f": strings.Repeat("line\n", maxEdit/4)})
			d.says("read_file", args{"path": "dir/f", "limit": 1})
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, map[string]string{"dir/f": "old\n"})
			look(d)
			testenv.Write(t, d.work, map[string]string{"dir/f": "user"})
			for range 2 {
				if text := d.fails("write_file", write, "since", "read it"); !strings.Contains(text, "created") {
					d.fails("delete_file", args{"path": "dir/f"}, "changed since", "read it")
				}
			}
			d.has("dir/f", "user")
			d.says("read_file", args{"path": "dir/f"})
			d.says("write_file", write)
			d.says("write_file", write)
			d.says("delete_file", args{"path": "dir", "recursive": true})
			d.says("write_file", write)
		})
	}
}

func TestWhatIsBuiltAgainCanBeDeletedAgain(t *testing.T) {
	d := newDesk(t, nil)
	for range 2 {
		testenv.Write(t, d.work, map[string]string{"out": "built"})
		d.says("edit_file", args{"path": "out", "old_string": "built", "new_string": "edited"})
		d.says("delete_file", args{"path": "out"})
		testenv.Write(t, d.work, map[string]string{"out": "built"})
		d.says("delete_file", args{"path": "out"})
	}
}

func TestAFolderIsNotDeletedWithAFileThatTheUserChanged(t *testing.T) {
	d := newDesk(t, map[string]string{"dir/a/f": "old", "dir/gone": "", "dir2/f": ""})
	for _, name := range []string{"dir/a/f", "dir/gone", "dir2/f"} {
		d.says("read_file", args{"path": name})
	}
	testenv.Write(t, d.work, map[string]string{"dir/a/f": "user", "dir2/f": "user"})
	must(t, os.Remove(filepath.Join(d.work, "dir/gone")))
	d.fails("delete_file", args{"path": "dir", "recursive": true}, "dir/a/f", "changed since")
	d.has("dir/a/f", "user")
	d.says("read_file", args{"path": "dir/a/f"})
	d.says("delete_file", args{"path": "dir", "recursive": true})
}

func TestAFileThatTheUserDeletedIsNotBroughtBackUnawares(t *testing.T) {
	d := newDesk(t, map[string]string{"f": "old"})
	d.says("read_file", args{"path": "f"})
	must(t, os.Remove(filepath.Join(d.work, "f")))
	d.fails("write_file", args{"path": "f", "content": "task"}, "deleted or moved since")
	d.has("f", "(absent)")
	d.says("write_file", args{"path": "f", "content": "task"})
}

func TestWhatWasReadFollowsAMove(t *testing.T) {
	d := newDesk(t, map[string]string{"dir/f": "old", "dir/same": "old"})
	d.says("read_file", args{"path": "dir/f"})
	d.says("read_file", args{"path": "dir/same"})
	testenv.Write(t, d.work, map[string]string{"dir/f": "user"})
	d.says("move_file", args{"source": "dir", "destination": "new"})
	d.says("move_file", args{"source": "new/f", "destination": "g"})
	d.fails("edit_file", args{"path": "g", "old_string": "user", "new_string": "task"}, "changed since")
	d.fails("write_file", args{"path": "g", "content": "task"}, "changed since")
	d.has("g", "user")
	d.says("write_file", args{"path": "new/same", "content": "task"})
	d.says("write_file", args{"path": "dir/f", "content": "task"})
}

func TestAFileThatWasForgottenMustBeReadAgain(t *testing.T) {
	d := newDesk(t, map[string]string{"f": "old", "dir/a/f": ""})
	d.says("read_file", args{"path": "f"})
	d.says("read_file", args{"path": "dir/a/f"})
	testenv.Write(t, d.work, map[string]string{"f": "user"})
	for i := range 2 * maxSeen {
		seen.set(fileKey{"another task", fmt.Sprint(i)}, version{})
	}
	edit := args{"path": "f", "old_string": "user", "new_string": "task"}
	d.fails("edit_file", edit, "read it")
	d.fails("write_file", args{"path": "f", "content": "task"}, "read it")
	d.has("f", "user")
	d.says("read_file", args{"path": "f"})
	d.says("edit_file", edit)
	d.fails("delete_file", args{"path": "dir", "recursive": true}, "too long ago")
	d.says("delete_file", args{"path": "dir", "recursive": true})
}

func TestTheResultSaysThatAHardLinkKeepsTheOldText(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("links are not counted here")
	}
	for tool, a := range map[string]args{
		"edit_file":  {"path": "f", "old_string": "old", "new_string": "new"},
		"write_file": {"path": "f", "content": "new"},
	} {
		d := newDesk(t, map[string]string{"f": "old"})
		must(t, os.Link(filepath.Join(d.work, "f"), filepath.Join(d.work, "../outside")))
		d.says(tool, a, "hard link")
		d.has("f", "new")
		d.has("../outside", "old")
		lacks(t, d.says("write_file", args{"path": "f", "content": "again"}), "hard link")
	}
}
