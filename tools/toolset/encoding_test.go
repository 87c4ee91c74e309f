package toolset

import (
	"testing"

	"github.com/writlet/writlet/capability"
)

// These bytes are from iconv.
const (
	nihonSJIS = "\x93\xfa\x96\x7b" // 日本
	hyouSJIS  = "\x95\x5c"         // 表, whose second byte is a backslash
	utf16LE   = "\xff\xfea\x00\r\x00\n\x00\xe5\x65\r\x00\n\x00"
	utf16BE   = "\xfe\xff\x00a\x00\r\x00\n\x65\xe5\x00\r\x00\n"
)

func TestWritingWhatWasReadKeepsLineEndsAndBOM(t *testing.T) {
	for name, c := range map[string]struct{ file, content, want string }{
		"CRLF":              {"a\r\nb\r\n", "a\nx\nb\n", "a\r\nx\r\nb\r\n"},
		"BOM":               {bom + "a\n", "b\n", bom + "b\n"},
		"a BOM given again": {bom + "a\n", bom + "b\n", bom + "b\n"},
		"mixed":             {"a\r\nb\na\nc\r\nd\r\n", "a\nb\na\nnew\nd", "a\r\nb\na\nnew\r\nd"},
		"CRLF given":        {"a\r\nb\r\n", "a\r\nb\n", "a\r\nb\n"},
		"UTF-16":            {utf16LE, "a\n日\nb", utf16LE + "b\x00"},
		"binary":            {"\x00\r\n\xff", "é\n", "é\n"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, map[string]string{"f": c.file})
			d.says("read_file", args{"path": "f"})
			d.says("write_file", args{"path": "f", "content": c.content})
			d.has("f", c.want)
		})
	}
}

func TestNoEditMixesEncodings(t *testing.T) {
	const file = "x = 1 // " + nihonSJIS + "\n" + hyouSJIS + "n\n"
	d := newDesk(t, map[string]string{"f": file, "latin": "caf\xe9\n", "wide": "a\x00b\x00"})
	edit := func(from, to string) args { return args{"path": "f", "old_string": from, "new_string": to} }
	d.fails("edit_file", edit("x = 1", "x = 語"), "encoding")
	d.fails("edit_file", edit("x = 1", "x = é"), "encoding")
	d.fails("edit_file", edit("日本", "x"), "encoding")
	d.fails("edit_file", edit(`\n`, "x"), "encoding")
	d.fails("edit_file", edit("// \uFFFD", "// "), "encoding")
	d.fails("edit_file", args{"path": "wide", "old_string": "a", "new_string": "xy"}, "encoding")
	d.fails("write_file", args{"path": "f", "content": "x = 語\n"}, "encoding")
	d.has("f", file)
	d.says("edit_file", edit("1 // \uFFFD", "22 // \uFFFD"))
	d.has("f", "x = 22 // "+nihonSJIS+"\n"+hyouSJIS+"n\n")
}

func TestAnEncodingThatIsNamed(t *testing.T) {
	// The second file has a kanji by the rarer of its two codes.
	d := newDesk(t, map[string]string{"f": "// " + nihonSJIS + "\r\n", "twice": "a\xfa\x5c\xed\x40"})
	sjis := func(a args) args {
		a["encoding"] = "Shift_JIS"
		return a
	}
	d.gives("read_file", sjis(args{"path": "f"}), "1\t// 日本\n")
	d.gives("grep", sjis(args{"pattern": "本$"}), "f:1:// 日本\n")
	d.says("edit_file", sjis(args{"path": "f", "old_string": "日本\n", "new_string": "日本\n表\n"}))
	d.fails("edit_file", sjis(args{"path": "f", "old_string": "表", "new_string": "😀"}), "Shift_JIS")
	d.fails("write_file", sjis(args{"path": "f", "content": "😀"}), "Shift_JIS")
	d.has("f", "// "+nihonSJIS+"\r\n"+hyouSJIS+"\r\n")
	d.fails("edit_file", sjis(args{"path": "twice", "old_string": "a", "new_string": "b"}), "other bytes")
	d.has("twice", "a\xfa\x5c\xed\x40")

	d.says("write_file", sjis(args{"path": "new", "content": "表"}))
	d.has("new", hyouSJIS)
	d.says("write_file", args{"path": "new", "content": "表", "encoding": "utf-8"})
	d.has("new", "表")
	for _, name := range []string{"klingon", "UTF-7"} {
		d.fails("read_file", args{"path": "f", "encoding": name}, name, "such as")
	}
}

func TestOtherBytesAreFlaggedAndNotGuessedAt(t *testing.T) {
	d := newDesk(t, map[string]string{"latin": "tea\ncaf\xe9\n", "utf8": "café \uFFFD\n"})
	d.says("read_file", args{"path": "latin"}, "2\tcaf\uFFFD\n", "not UTF-8", "encoding")
	d.gives("read_file", args{"path": "utf8"}, "1\tcafé \uFFFD\n")
	lacks(t, d.says("grep", args{"pattern": "café"}, "utf8:1:", "not UTF-8", "encoding"), "latin:")
	d.says("grep", args{"pattern": "caf"}, "latin:2:caf\uFFFD\n", "not UTF-8")
	d.gives("grep", args{"pattern": "tea"}, "latin:1:tea\n")
}

func TestUTF16WithABOMIsText(t *testing.T) {
	d := newDesk(t, map[string]string{"be": utf16BE, "le": utf16LE})
	d.gives("grep", args{"pattern": "^日$"}, "be:2:日\nle:2:日\n")
	for name, want := range map[string]string{"be": utf16BE + "\x00b", "le": utf16LE + "b\x00"} {
		d.gives("read_file", args{"path": name}, "1\ta\n2\t日\n")
		d.says("edit_file", args{"path": name, "old_string": "日\n", "new_string": "日\nb"})
		d.has(name, want)
	}
}

func TestClosedArgumentsNeedNotNameEncoding(t *testing.T) {
	anyOf := func(names ...string) capability.Args {
		closed := capability.Args{}
		for _, name := range names {
			closed[name] = capability.Anything()
		}
		return closed
	}
	d := newDesk(t, nil).with(capability.Write("."),
		capability.Tool("writlet:write_file", anyOf("path", "content")),
		capability.Tool("writlet:edit_file", anyOf("path", "old_string", "new_string")),
		capability.Tool("writlet:read_file", anyOf("path")),
		capability.Tool("writlet:grep", anyOf("pattern")))
	d.says("write_file", args{"path": "f", "content": "a"})
	d.says("edit_file", args{"path": "f", "old_string": "a", "new_string": "b"})
	d.gives("read_file", args{"path": "f"}, "1\tb\n")
	d.gives("grep", args{"pattern": "b"}, "f:1:b\n")
	d.denies("read_file", args{"path": "f", "encoding": "latin1"})
}
