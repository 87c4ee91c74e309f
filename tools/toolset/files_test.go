package toolset

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestReadFile(t *testing.T) {
	d := newDesk(t, map[string]string{
		"three": "one\ntwo\nthree", "empty": "", "windows": bom + "a\r\nb\r\n", "latin": "caf\xe9\n", "image": "\x89PNG\r\n\x1a\n\x00\x00", "dir/a": "",
	})
	d.gives("read_file", args{"path": "three", "offset": nil}, "1\tone\n2\ttwo\n3\tthree\n")
	d.gives("read_file", args{"path": "three", "offset": 2, "limit": 1}, "2\ttwo\n[There is more. To go on, use offset 3.]\n")
	d.gives("read_file", args{"path": "three", "offset": 9}, "[The file has 3 lines.]")
	d.gives("read_file", args{"path": "empty"}, "[The file has 0 lines.]")
	d.gives("read_file", args{"path": "windows"}, "1\ta\n2\tb\n")
	d.gives("read_file", args{"path": "latin", "encoding": "latin1"}, "1\tcafé\n")
	d.gives("read_file", args{"path": "image"},
		"[image is an image (image/png) of 10 bytes. It is damaged or cut short, so it is not shown.]")
	d.fails("read_file", args{"path": "dir"}, "list_dir")
	d.fails("read_file", args{"path": "Three"}, "did you mean")
	d.fails("read_file", args{"path": "three", "limit": -1}, "negative")
}

func TestReadingOnMissesNothing(t *testing.T) {
	const lines = 5000
	d := newDesk(t, map[string]string{"long": strings.Repeat(strings.Repeat("x", 70)+"\n", lines)})
	read := 0
	for offset, more := 1, true; more; {
		text, hint, cut := strings.Cut(d.says("read_file", args{"path": "long", "offset": offset}), "[There is more. To go on, use offset ")
		if len(text) > maxRead+maxLine || !strings.HasPrefix(text, fmt.Sprint(read+1, "\t")) {
			t.Fatalf("after %d lines, %d bytes: %.20q", read, len(text), text)
		}
		read, more = read+strings.Count(text, "\n"), cut
		_, _ = fmt.Sscanf(hint, "%d", &offset)
	}
	if read != lines {
		t.Errorf("read %d lines", read)
	}
}

func TestCutsFallBetweenCharacters(t *testing.T) {
	d := newDesk(t, nil)
	for shift := range utf8.UTFMax {
		pad := strings.Repeat("a", shift)
		long := pad + strings.Repeat("😀", maxRead) + pad + "needle" + pad + strings.Repeat("😀", 500)
		testenv.Write(t, d.work, map[string]string{"long": long})
		var stream ends
		for rest := long; rest != ""; rest = rest[min(len(rest), 7001):] {
			fmt.Fprint(&stream, rest[:min(len(rest), 7001)])
		}
		for _, text := range []string{
			d.says("read_file", args{"path": "long"}, "more bytes in this line"),
			d.says("read_file", args{"path": "long", "limit": 1}, "more bytes in this line"),
			d.says("grep", args{"pattern": "needle"}, "needle", "[...]"),
			stream.String(), part([]byte(long), 5, true),
		} {
			// A broken character would be shown as U+FFFD.
			if strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf && r != '😀' }) || len(text) > maxRead+100 {
				t.Errorf("shifted by %d, %d bytes: %.40q", shift, len(text), text)
			}
		}
	}
}

func TestEditKeepsEveryOtherByte(t *testing.T) {
	for name, c := range map[string]struct{ file, from, to, want string }{
		"CRLF":                   {"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"},
		"CRLF, a line added":     {"a\r\nb\r\n", "a\n", "a\nnew\n", "a\r\nnew\r\nb\r\n"},
		"CRLF, a line removed":   {"a\r\nb\r\nc\r\n", "b\n", "", "a\r\nc\r\n"},
		"CRLF, given as it is":   {"a\r\nb\r\n", "a\r\nb", "a\nb", "a\nb\r\n"},
		"CRLF, added at the end": {"a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		"CRLF in the new text":   {"a\r\nb\r\n", "a\n", "x\r\n", "x\r\nb\r\n"},
		"mixed":                  {"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nc\nD", "A\r\nb\nc\r\nD\n"},
		"mixed, an LF line":      {"a\r\nb\nc\r\n", "b", "b\nb2", "a\r\nb\nb2\nc\r\n"},
		"a lone CR":              {"a\rb\r\n", "b", "c", "a\rc\r\n"},
		"BOM":                    {bom + "a\n", "a", "b", bom + "b\n"},
		"Latin-1, untouched":     {"caf\xe9 = 1\n", "1", "2", "caf\xe9 = 2\n"},
		"a BOM and a stray":      {bom + "é \xff x\n", "\uFFFD x", "\uFFFD €", bom + "é \xff €\n"},
		"a shared first byte":    {"é\n", "é", "è", "è\n"},
		"no last newline":        {"a\nb", "b", "c", "a\nc"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, map[string]string{"f": c.file})
			d.says("edit_file", args{"path": "f", "old_string": c.from, "new_string": c.to})
			d.has("f", c.want)
		})
	}
}

func TestReplaceAgreesWithTheText(t *testing.T) {
	text := func(least int, pieces ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), least, 3+20*(len(pieces)-4)), func(s []string) string { return strings.Join(s, "") })
	}
	asShown := func(data []byte) string { return strings.ReplaceAll(decode(data), "\r\n", "\n") }
	rapid.Check(t, func(t *rapid.T) {
		data := []byte(text(1, "a", "b", "é", "\xe9", "\n", "\r\n").Draw(t, "file"))
		before, after := text(1, "a", "b", "é", "\n").Draw(t, "before"), text(0, "a", "b", "é", "\n").Draw(t, "after")
		edited, count, err := replace(data, textEncoding{name: "UTF-8"}, before, after, true)
		if count != strings.Count(asShown(data), before) || (err == nil) != (count > 0) {
			t.Fatalf("%d matches, %v", count, err)
		}
		if want := strings.ReplaceAll(asShown(data), before, after); err == nil && asShown(edited) != want {
			t.Fatalf("got %q, want %q", edited, want)
		}
	})
}

func TestEditsThatAreRefused(t *testing.T) {
	const content = "\tx = 1\n\tx = 1\naaa caf\xe9\n"
	d := newDesk(t, map[string]string{"f": content})
	edit := func(from, to string) args { return args{"path": "f", "old_string": from, "new_string": to} }
	d.fails("edit_file", edit("x = 1", "y"), "2 times", "replace_all")
	d.fails("edit_file", edit("aa", "b"), "overlap")
	d.fails("edit_file", edit("z", "y"), "0 times")
	d.fails("edit_file", edit("    x = 1", "y"), "white space")
	d.fails("edit_file", edit("", "y"), "write_file")
	d.fails("edit_file", edit("café", "café"), "the same")
	d.fails("edit_file", edit("café", "€"), "encoding")
	d.fails("edit_file", args{"path": "f", "old_string": "a", "new_string": strings.Repeat("b", maxEdit/3), "replace_all": true}, "16 MiB")
	d.fails("edit_file", args{"path": "absent", "old_string": "a", "new_string": "b"}, "write_file")
	d.has("f", content)
	d.says("edit_file", args{"path": "f", "old_string": "x = 1", "new_string": "y", "replace_all": true}, "2 places")
	d.has("f", "\ty\n\ty\naaa caf\xe9\n")
}

func TestEditRefusesAFileChangedSinceItWasRead(t *testing.T) {
	d := newDesk(t, map[string]string{"f": "a\nb\n"})
	edit := args{"path": "./f", "old_string": "a", "new_string": "x"}
	d.says("read_file", args{"path": filepath.Join(d.work, "f"), "limit": 1})
	testenv.Write(t, d.work, map[string]string{"f": "a\nc\n"})
	d.fails("edit_file", edit, "changed since")
	d.has("f", "a\nc\n")

	d.says("read_file", args{"path": "f"})
	testenv.Write(t, d.work, map[string]string{"f": "a\nc\n"}) // saved again, unchanged
	d.says("edit_file", edit)
	d.says("edit_file", args{"path": "f", "old_string": "c", "new_string": "y"})
	d.has("f", "x\ny\n")
}

func TestParallelEditsToOneFileAllLand(t *testing.T) {
	d := newDesk(t, map[string]string{"f": "a b c d e f g h"})
	d.says("read_file", args{"path": "f"})
	var wg sync.WaitGroup
	for _, letter := range strings.Fields(d.file("f")) {
		wg.Go(func() {
			if text, err := d.call("edit_file", args{"path": "f", "old_string": letter, "new_string": strings.ToUpper(letter)}); err != nil {
				t.Error(text)
			}
		})
	}
	wg.Wait()
	d.has("f", "A B C D E F G H")
}

func TestWriteMoveAndDelete(t *testing.T) {
	d := newDesk(t, map[string]string{"other": "other"})
	d.says("write_file", args{"path": "a/b/c", "content": "new"}, "3 bytes")
	d.fails("move_file", args{"source": "a/b/c", "destination": "other"}, "choose another name")
	d.has("other", "other")
	d.fails("move_file", args{"source": "absent", "destination": "made/x"})
	d.says("move_file", args{"source": "a/b", "destination": "x/y/"})
	d.has("x/y/c", "new")
	d.fails("delete_file", args{"path": "x"}, "recursive")
	d.fails("delete_file", args{"path": "absent", "recursive": true})
	d.says("delete_file", args{"path": "x/", "recursive": true})
	d.says("delete_file", args{"path": "other"})
	d.gives("list_dir", nil, "a/\n")
}

func TestWhatIsListedCanBeOpened(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems refuse some of these names")
	}
	d := newDesk(t, nil)
	names := []string{"1\u202fPM.png", "cafe\u0301", "[id].tsx", "-rf", "two\nlines", "caf\xe9", `"quoted"`, `"a\nb"`}
	for _, name := range names {
		must(t, os.WriteFile(filepath.Join(d.work, name), []byte("found"), 0o644))
	}
	for _, list := range []string{
		d.says("list_dir", nil), d.says("glob", args{"pattern": "*"}), strings.ReplaceAll(d.says("grep", args{"pattern": "found"}), ":1:found", ""),
	} {
		if strings.Count(list, "\n") != len(names) {
			t.Errorf("listed:\n%s", list)
		}
		for line := range strings.Lines(list) {
			d.says("read_file", args{"path": strings.TrimSuffix(line, "\n")}, "found")
		}
	}
}

func TestNamesThatWouldNotDoWhatTheySay(t *testing.T) {
	d := newDesk(t, map[string]string{"a.go": "a", "dir/b": "b"})
	d.fails("move_file", args{"source": "a.go", "destination": "old/"}, "whole new path")
	d.has("a.go", "a")
	d.has("old", "(absent)")
	d.says("move_file", args{"source": "dir", "destination": "new/"})
	d.has("new/b", "b")

	d.fails("write_file", args{"path": "~/notes", "content": "x"}, "home folder", "./~")
	d.has("~/notes", "(absent)")
	d.says("write_file", args{"path": "./~/notes", "content": "x"})
	d.has("~/notes", "x")
}
