package toolset

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/tools"
)

func TestNumbersAndBooleansMayComeAsStrings(t *testing.T) {
	d := newDesk(t, map[string]string{"a": "x\nx\nx\n", "dir/b": "", "2": "two"})
	d.says("read_file", args{"path": "a", "offset": "2", "limit": "1.0"}, "2\tx\n[There is more")
	holds(t, d.log(), `"offset":2`, `"limit":1`)
	d.gives("read_file", args{"path": "2"}, "1\ttwo\n")
	d.says("edit_file", args{"path": "a", "old_string": "x", "new_string": "true", "replace_all": "True"})
	d.has("a", "true\ntrue\ntrue\n")
	for _, wrong := range []string{"two", "1.5", "", "0x2", "true"} {
		d.fails("read_file", args{"path": "a", "offset": wrong}, "invalid arguments")
	}

	// What is checked is what would be used.
	notTrue := capability.Args{"recursive": capability.NotOneOf(true), "path": capability.Anything()}
	limited := d.with(capability.Write("."), capability.Tool(builtin.DeleteFile, notTrue))
	limited.denies("delete_file", args{"path": "dir", "recursive": "true"}, "recursive")
	d.has("dir/b", "")
	limited.says("delete_file", args{"path": "2", "recursive": "false"})
	d.says("delete_file", args{"path": "dir", "recursive": "true"})
	d.has("dir/b", "(absent)")
}

func TestBlankOutputAndLongCommands(t *testing.T) {
	d := newDesk(t, nil).withShell()
	d.says("bash", args{"command": "echo"}, `white space: "\n"`)
	for _, text := range []string{
		strings.Repeat("é $HOME `a` \"b\" \\ ${1}\n", 135_000/23), strings.Repeat("é", 200_000) + "\n",
	} {
		d.gives("bash", args{"command": "cat > big <<'EOF'\n" + text + "EOF\necho $# $0; cat"}, "0 bash\n")
		if d.file("big") != text {
			t.Errorf("it wrote %d bytes, for %d", len(d.file("big")), len(text))
		}
	}
	d.fails("bash", args{"command": strings.Repeat(": a\n", 40_000) + "exit 3"}, "exit status 3")
	d.fails("bash", args{"command": ": " + strings.Repeat("a", 7<<20)}, "write_file")
}

func TestReadingAnImage(t *testing.T) {
	var asPNG, asJPEG, wide bytes.Buffer
	must(t, png.Encode(&asPNG, image.NewGray(image.Rect(0, 0, 3, 2))))
	must(t, jpeg.Encode(&asJPEG, image.NewGray(image.Rect(0, 0, 3, 2)), nil))
	must(t, png.Encode(&wide, image.NewGray(image.Rect(0, 0, maxSide+1, 1))))
	d := newDesk(t, map[string]string{
		"png": asPNG.String(), "jpeg": asJPEG.String(), "wide": wide.String(), "cut": asPNG.String()[:asPNG.Len()-12],
		"heavy": asPNG.String() + strings.Repeat("\x00", maxImage), "text.png": "words", "zip": "PK\x03\x04\x00",
	})
	read := func(name string) tools.Content {
		return tools.ContentOf(d.tool("read_file").Call(d.ctx, args{"path": name}.json()))
	}
	for _, name := range []string{"png", "jpeg"} {
		got := read(name)
		holds(t, got.Text, "3 by 2 pixels")
		if len(got.Images) != 1 || got.Images[0].MediaType != "image/"+name ||
			string(got.Images[0].Data) != d.file(name) {
			t.Errorf("%s: got %v", name, got)
		}
	}
	for name, want := range map[string]string{
		"wide": "make a copy", "heavy": "make a copy", "cut": "cut short", "text.png": "1\twords",
		"zip": "binary file (application/zip) of 5 bytes",
	} {
		if got := read(name); got.Images != nil || !strings.Contains(got.Text, want) {
			t.Errorf("%s: got %d images and %q", name, len(got.Images), got.Text)
		}
	}
}

func TestFetchingABinaryType(t *testing.T) {
	fetched(t, "application/pdf", "%PDF-1.7\n%\xe2\xe3\n", "[Binary content (application/pdf) of 13 bytes, not shown.]")
	fetched(t, "application/x-own", "\x00\x01", "(application/x-own) of 2 bytes")
	fetched(t, "", strings.Repeat("\x00", maxBody+9), fmt.Sprint("of more than ", maxBody, " bytes"))
	fetched(t, "application/json", "BM is no bitmap", "BM is no bitmap")
}
