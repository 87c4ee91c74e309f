package toolset

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// replace finds before in a file as read_file shows it, and puts after in its
// place. Only the bytes that differ change, and they take the file's own line
// ends and encoding.
func replace(data []byte, asked textEncoding, before, after string, all bool) (edited []byte, count int, err error) {
	enc := asked.orMarked(data)
	text, err := enc.decode(data)
	if err != nil {
		return nil, 0, err
	}
	if again, err := enc.encode(text); err != nil || !bytes.Equal(again, data) {
		return nil, 0, fmt.Errorf("decoding it as %s and encoding it again gives other bytes, so an edit would "+
			"change more than was asked; check the encoding, or use a command", enc)
	}
	if isBinary(text) && !enc.isDeclared() {
		return nil, 0, errUndeclared
	}
	// A carriage return in before means that line ends are what is being edited.
	f := &textFile{
		data:      text,
		foldsCRLF: bytes.Contains(text, crlf) && !strings.Contains(before, "\r"),
		unknown:   !enc.isDeclared() && !utf8.Valid(text),
	}
	if edited, count, err = f.replace(before, after, all); err != nil {
		return nil, 0, err
	}
	edited, err = enc.encode(edited)
	return edited, count, err
}

func (f *textFile) replace(before, after string, all bool) (edited []byte, count int, err error) {
	data, text := f.data, decode(f.data)
	if f.foldsCRLF {
		text, after = strings.ReplaceAll(text, "\r\n", "\n"), strings.ReplaceAll(after, "\r\n", "\n")
	}
	if f.unknown && !isASCII(before) && !strings.Contains(text, before) {
		return nil, 0, fmt.Errorf("old_string matches 0 times, and the file is not UTF-8; %s", nameEncoding)
	}
	if count, err = countMatches(text, before, all); err != nil {
		return nil, 0, err
	}
	if int64(len(data))+int64(count)*int64(len(after)-len(before)) > maxEdit {
		return nil, 0, errTooLarge
	}
	prefix, suffix := common(before, after)
	kept, searched := 0, 0
	for range count {
		match := searched + strings.Index(text[searched:], before)
		searched = match + len(before)
		start := f.seek(match + prefix)
		end := f.seek(searched - suffix)
		inserted := after[prefix : len(after)-suffix]
		if err := f.checkHarmless(inserted, start, end); err != nil {
			return nil, 0, err
		}
		edited = f.appendText(append(edited, data[kept:start]...), inserted, start, end)
		kept = end
	}
	return append(edited, data[kept:]...), count, nil
}

func countMatches(text, sought string, all bool) (int, error) {
	count := strings.Count(text, sought)
	if count == 1 && strings.Index(text, sought) != strings.LastIndex(text, sought) && !all {
		return 0, errors.New("old_string matches in places that overlap; give more of the lines around it")
	}
	switch {
	case count > 1 && !all:
		return 0, fmt.Errorf("old_string matches %d times; give more of the lines around it, or set replace_all", count)
	case count > 0:
		return count, nil
	case withoutSpace(sought) != "" && strings.Contains(withoutSpace(text), withoutSpace(sought)):
		return 0, errors.New("old_string matches 0 times, though it would but for white space; " +
			"copy it exactly, tabs included")
	}
	return 0, errors.New("old_string matches 0 times; read the file, and copy the text without its line numbers")
}

func withoutSpace(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return -1
		}
		return r
	}, s)
}

// common returns the sizes of the whole characters that a and b share at each end.
func common(a, b string) (prefix, suffix int) {
	for prefix < len(a) {
		_, size := utf8.DecodeRuneInString(a[prefix:])
		if !strings.HasPrefix(b[prefix:], a[prefix:prefix+size]) {
			break
		}
		prefix += size
	}
	for a, b = a[prefix:], b[prefix:]; a != ""; {
		_, size := utf8.DecodeLastRuneInString(a)
		if !strings.HasSuffix(b, a[len(a)-size:]) {
			break
		}
		a, b, suffix = a[:len(a)-size], b[:len(b)-size], suffix+size
	}
	return prefix, suffix
}

var crlf = []byte("\r\n")

// A textFile is read once from its start, to map its text back to its bytes.
type textFile struct {
	data      []byte
	foldsCRLF bool
	unknown   bool // it is not UTF-8, and nothing says what it is

	inData, inText int
	// lineEnd is the answer of endOfLine for any offset before lineKnown.
	lineEnd, lineKnown int
}

// seek returns where in data an offset in the text is. It never goes back.
func (f *textFile) seek(offset int) int {
	for f.inText < offset {
		r, size := utf8.DecodeRune(f.data[f.inData:])
		if f.foldsCRLF && bytes.HasPrefix(f.data[f.inData:], crlf) {
			size = len(crlf)
		}
		f.inData, f.inText = f.inData+size, f.inText+utf8.RuneLen(r)
	}
	return f.inData
}

// checkHarmless returns an error if putting text in place of data[start:end] could
// damage bytes that are not UTF-8, or mix another encoding in with them.
func (f *textFile) checkHarmless(text string, start, end int) error {
	removed := f.data[start:end]
	if !f.unknown {
		if !utf8.Valid(removed) && strings.ContainsRune(text, utf8.RuneError) {
			return errors.New("it would write \uFFFD over bytes that are not UTF-8; edit on each side of them apart")
		}
		return nil
	}
	// In Shift-JIS, GBK and Big5, a byte from '0' up can be the end of a wider character.
	splits := start > 0 && start < len(f.data) && f.data[start-1] >= utf8.RuneSelf && f.data[start] >= '0'
	if splits || !isASCII(text) || !isASCII(string(removed)) {
		return errUndeclared
	}
	return nil
}

// appendText appends text that replaces data[start:end]. Its lines end as those that
// they replace did, in order, and any further ones as the line at end does.
func (f *textFile) appendText(out []byte, text string, start, end int) []byte {
	for _, c := range []byte(text) {
		if c == '\n' && f.foldsCRLF {
			at := f.endOfLine(start)
			start = min(at+1, end)
			if at > 0 && f.data[at-1] == '\r' {
				out = append(out, '\r')
			}
		}
		out = append(out, c)
	}
	return out
}

// endOfLine finds the first newline from i on, or else the last one before it.
func (f *textFile) endOfLine(i int) int {
	if i < f.lineKnown {
		return f.lineEnd
	}
	if n := bytes.IndexByte(f.data[i:], '\n'); n >= 0 {
		f.lineEnd, f.lineKnown = i+n, i+n+1
	} else {
		f.lineEnd, f.lineKnown = bytes.LastIndexByte(f.data, '\n'), len(f.data)+1
	}
	return f.lineEnd
}
