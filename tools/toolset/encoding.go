package toolset

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
)

const (
	bom = "\uFEFF"

	nameEncoding = "give its encoding as the encoding argument, such as Shift_JIS or windows-1252"
	strayNote    = "[Bytes that are not %s are shown as \uFFFD. If the file is text, " + nameEncoding + ".]\n"
)

// A textEncoding is how a file spells text. The zero value is UTF-8, taken for want
// of any word on the matter.
type textEncoding struct {
	name  string            // as a BOM or an argument gave it
	codec encoding.Encoding // nil for UTF-8, whose stray bytes are left as they are
	bom   string
}

var markedEncodings = []textEncoding{
	{"UTF-8", nil, bom},
	{"UTF-16LE", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "\xff\xfe"},
	{"UTF-16BE", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "\xfe\xff"},
}

// encodingNamed returns the encoding that an argument asks for, if it is not empty.
func encodingNamed(name string) (textEncoding, error) {
	if name == "" {
		return textEncoding{}, nil
	}
	codec, err := ianaindex.IANA.Encoding(name)
	if err != nil || codec == nil {
		return textEncoding{}, fmt.Errorf(
			"the encoding %.40q is not known; give an IANA name, such as UTF-8, Shift_JIS, GBK or windows-1252", name)
	}
	if codec == unicode.UTF8 {
		codec = nil
	}
	return textEncoding{name: name, codec: codec}, nil
}

// orMarked returns the encoding that a BOM at the start of a file names, or else e.
func (e textEncoding) orMarked(start []byte) textEncoding {
	for _, marked := range markedEncodings {
		if bytes.HasPrefix(start, []byte(marked.bom)) {
			return marked
		}
	}
	return e
}

func (e textEncoding) isDeclared() bool { return e.name != "" }

func (e textEncoding) String() string {
	if !e.isDeclared() {
		return "UTF-8"
	}
	return e.name
}

// reader returns as UTF-8 what follows a file's BOM.
func (e textEncoding) reader(r io.Reader) io.Reader {
	if e.codec == nil {
		return r
	}
	return e.codec.NewDecoder().Reader(r)
}

// decode returns a file's content as UTF-8, without its BOM.
func (e textEncoding) decode(data []byte) ([]byte, error) {
	data = bytes.TrimPrefix(data, []byte(e.bom))
	if e.codec == nil {
		return data, nil
	}
	return e.codec.NewDecoder().Bytes(data)
}

// encode is the reverse of decode.
func (e textEncoding) encode(text []byte) (data []byte, err error) {
	data = text
	if e.codec != nil {
		if data, err = e.codec.NewEncoder().Bytes(text); err != nil {
			return nil, fmt.Errorf("the new text has a character that %s lacks; write it as an escape", e)
		}
	}
	if e.bom == "" {
		return data, nil
	}
	return append([]byte(e.bom), data...), nil
}

// hasStrays reports whether decoded text came from bytes that e has no meaning for.
func (e textEncoding) hasStrays(text []byte) bool {
	if e.codec == nil {
		return !utf8.Valid(text)
	}
	return bytes.ContainsRune(text, utf8.RuneError)
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

var errUndeclared = errors.New("it is not UTF-8 text, and this change could damage it; " + nameEncoding)
