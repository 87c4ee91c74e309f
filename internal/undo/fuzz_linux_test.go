package undo

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// FuzzJournal checks that what parses reads back the same, also when it is cut short, and that any
// journal that is taken gives a tree of clean paths. The input is tried as it is, and as records
// in a short form, which need no checksum.
func FuzzJournal(f *testing.F) {
	w := newWorld(f, project)
	w.run("call", everyKind+"; swap a made; ln made link; xattr link text")
	names, _ := filepath.Glob(w.state + "/sealed.d/*/[js]*")
	for _, name := range names {
		data, err := os.ReadFile(name)
		must(f, err)
		f.Add(data)
	}
	f.Add([]byte("c\x01\x00\x01M\x00\x00\x01D\x00\x00\x00n\x01\x05\x01D\x00\x00\x00r\x02\x00\x02"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, data := range [][]byte{data, encode([]byte(firstLine), shortForm(data))} {
			records, err := parse(data)
			if err != nil || len(records) == 0 {
				continue
			}
			whole := encode([]byte(firstLine), records)
			if again, err := parse(whole); err != nil || !reflect.DeepEqual(again, records) {
				t.Fatalf("%+v reads back as %+v, %v", records, again, err)
			}
			if cut, err := parse(whole[:len(whole)-1]); err != nil || len(cut) != len(records)-1 {
				t.Fatalf("of %d records cut short, %d are read: %v", len(records), len(cut), err)
			}
			j := &journal{dir: "/store/call"}
			if j.take(records, nil) != nil {
				continue
			}
			for _, n := range j.tree().changed() {
				if !isPath(n.path()) || n.isOriginal() && !isPath(n.oldPath()) {
					t.Fatalf("a change is at %q, and was at %q", n.path(), n.oldPath())
				}
				if n.file != nil && n.file.copy != "" && filepath.Dir(n.file.copy) != j.dir {
					t.Fatalf("the old content of %q is at %q", n.path(), n.file.copy)
				}
			}
			j.summary()
		}
	})
}

// shortForm takes each four bytes for a record: its kind, two paths and an inode.
func shortForm(data []byte) (records []record) {
	path := func(b byte) string {
		var names strings.Builder
		for ; b > 0; b /= 4 {
			names.WriteString("/" + "abcd"[b%4:][:1])
		}
		return names.String()
	}
	for ; len(data) >= 4; data = data[4:] {
		rec := record{kind: kind(data[0]), path: path(data[1]), other: path(data[2]), number: int64(data[3] / 8)}
		rec.state = state{id: identity{inode: int64(data[3] % 8)}, mode: 0o100644}
		records = append(records, rec)
	}
	return records
}
